apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mortise
  namespace: mortise-system
  labels: {app.kubernetes.io/part-of: mortise}
# The rest, unindented, is a plain Prometheus rule file.
spec:
  groups:
  - name: mortise
    rules:
    - alert: MortiseSchedulerDown
      expr: absent(mortise_scheduler_leader == 1)
      for: 3m
      labels: {severity: critical}
      annotations:
        summary: No mortise-scheduler leads, or none can be scraped.
        description: Pods that name Mortise are not bound. See kubectl -n mortise-system describe deployment mortise-scheduler.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#mortise-is-down

    - alert: MortiseLauncherDown
      expr: absent(mortise_launcher_leader == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No mortise-launcher leads, or none can be scraped.
        description: No node is launched, drained or terminated. See kubectl -n mortise-system describe deployment mortise-launcher.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#mortise-is-down

    # A stuck pod's reason changes with each try, so the alert is not by reason.
    - alert: MortisePodsStuck
      expr: max(mortise_scheduler_oldest_pending_pod_age_seconds) > 15 * 60
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: A pod has had no node for over 15 minutes.
        description: A pod has waited {{ $value | humanizeDuration }}. mortise explain says why.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pod-waits

    - alert: MortiseBreakerOpen
      expr: max by (nodepool, reason) (mortise_scheduler_open_breakers) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A NodePool holds back launches that have failed.
        description: Launches have failed with {{ $labels.reason }}. See mortise explain nodepool {{ $labels.nodepool }}.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pool-cannot-buy

    - alert: MortiseNodePoolNotReady
      expr: max by (nodepool) (mortise_scheduler_nodepool_ready) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A NodePool can buy nothing.
        description: See mortise explain nodepool {{ $labels.nodepool }}.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pool-cannot-buy

    # By default a node is repaired after 30 minutes.
    - alert: MortiseNodeUnhealthy
      expr: sum by (nodepool) (mortise_scheduler_nodes{state=~"NotReady|Faulty"}) > 0
      for: 45m
      labels: {severity: warning}
      annotations:
        summary: A NodePool has had unhealthy nodes for 45 minutes.
        description: mortise explain nodepool {{ $labels.nodepool }} names them, and says what holds back their repair.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-node-is-unhealthy

    - alert: MortiseNodesOverdue
      expr: max by (nodepool) (mortise_scheduler_oldest_outdated_node_age_seconds) > 24 * 3600
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A node has been due to be replaced for over a day.
        description: mortise explain nodepool {{ $labels.nodepool }} names what keeps it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#nodes-are-outdated

    - alert: MortiseRollHalted
      expr: max by (nodepool) (mortise_scheduler_roll_halted) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The replacing of a NodePool's outdated nodes has halted.
        description: New nodes or their pods are failing. See mortise explain nodepool {{ $labels.nodepool }}.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-roll-has-halted

    # The window bridges a change of leader, which would otherwise start the day again.
    - alert: MortiseFreezeForgotten
      expr: max by (scope, name) (max_over_time(mortise_scheduler_freeze_remaining_seconds[10m])) > 30 * 24 * 3600
      for: 24h
      labels: {severity: warning}
      annotations:
        summary: Evictions have been frozen for a day, with no end in sight.
        description: The freeze has the scope {{ $labels.scope }} and is set on {{ $labels.name }}. mortise status says how to lift it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-freeze-is-forgotten

    # A drain that is Evicting only waits out its pods' grace periods.
    - alert: MortiseDrainBlocked
      expr: max by (nodepool) (mortise_launcher_oldest_drain_age_seconds{reason!="Evicting"}) > 30 * 60
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A drain is blocked after more than 30 minutes.
        description: A node of NodePool {{ $labels.nodepool }} has been draining for {{ $value | humanizeDuration }}. mortise status names what blocks it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-drain-is-blocked

    - alert: MortiseInstancesLeaked
      expr: max(mortise_launcher_orphaned_instances) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Instances without a NodeClaim are being billed.
        description: The sweep has neither adopted nor terminated {{ $value }} of them. The launcher's log names them.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#an-instance-does-not-end

    - alert: MortiseTerminationStuck
      expr: max by (nodepool) (mortise_launcher_oldest_termination_age_seconds) > 30 * 60
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: A drained node's instance has not been terminated.
        description: An instance of NodePool {{ $labels.nodepool }} has outlived its drain by {{ $value | humanizeDuration }}. mortise status shows EC2's answer.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#an-instance-does-not-end

    - alert: MortiseAWSCallsFailing
      expr: |
        sum by (action) (rate(mortise_launcher_aws_call_duration_seconds_count{result=~"Throttled|Unanswered|NotPermitted", action=~"CreateFleet|TerminateInstances|DescribeInstances|ReceiveMessage"}[10m]))
          / sum by (action) (rate(mortise_launcher_aws_call_duration_seconds_count[10m])) > 0.5
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Most tries of an AWS call that Mortise depends on fail.
        description: '{{ $value | humanizePercentage }} of {{ $labels.action }} calls are throttled, denied or unanswered. The launcher''s log has the errors.'
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#calls-to-aws-fail

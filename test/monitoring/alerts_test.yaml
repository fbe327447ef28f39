# Unit tests of the alerts, for make test-alerts. Each series has one value a minute.
rule_files: [../../bin/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
- name: a change of leader is no outage, and standbys alone are one
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_leader{pod="a"}', values: 1x4 stale}
  - {series: 'mortise_scheduler_leader{pod="b"}', values: 0x5 1x3 0x20}
  - {series: 'mortise_launcher_leader{pod="a"}', values: 1x9 stale}
  alert_rule_test:
  - {eval_time: 9m, alertname: MortiseSchedulerDown}
  - {eval_time: 14m, alertname: MortiseLauncherDown}
  - eval_time: 13m
    alertname: MortiseSchedulerDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No mortise-scheduler leads, or none can be scraped.
        description: Pods that name Mortise are not bound. See kubectl -n mortise-system describe deployment mortise-scheduler.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#mortise-is-down
  - eval_time: 15m
    alertname: MortiseLauncherDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No mortise-launcher leads, or none can be scraped.
        description: No node is launched, drained or terminated. See kubectl -n mortise-system describe deployment mortise-launcher.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#mortise-is-down

- name: a stuck pod stays one alert while its reason changes, and until it is bound
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_oldest_pending_pod_age_seconds{reason="Unplanned"}', values: 0x30}
  - {series: 'mortise_scheduler_oldest_pending_pod_age_seconds{reason="WaitingForNode"}', values: 0+60x17 stale}
  - {series: 'mortise_scheduler_oldest_pending_pod_age_seconds{reason="LaunchesPaused"}', values: _x18 1080 1140 stale}
  alert_rule_test:
  - {eval_time: 15m, alertname: MortisePodsStuck}
  - eval_time: 18m
    alertname: MortisePodsStuck
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: A pod has had no node for over 15 minutes.
        description: A pod has waited 18m 0s. mortise explain says why.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pod-waits
  - {eval_time: 20m, alertname: MortisePodsStuck}

- name: a breaker or a broken pool that lasts is told, through a change of leader
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_open_breakers{pod="a",nodepool="gpu",reason="NeverJoined"}', values: 1x7 stale}
  - {series: 'mortise_scheduler_open_breakers{pod="b",nodepool="gpu",reason="NeverJoined"}', values: _x8 1x20}
  - {series: 'mortise_scheduler_open_breakers{pod="a",nodepool="web",reason="LaunchError"}', values: 1x4 stale}
  - {series: 'mortise_scheduler_nodepool_ready{nodepool="web"}', values: 0 0 1x20}
  - {series: 'mortise_scheduler_nodepool_ready{nodepool="typo"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 14m, alertname: MortiseBreakerOpen}
  - eval_time: 16m
    alertname: MortiseBreakerOpen
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: gpu, reason: NeverJoined}
      exp_annotations:
        summary: A NodePool holds back launches that have failed.
        description: Launches have failed with NeverJoined. See mortise explain nodepool gpu.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pool-cannot-buy
  - eval_time: 16m
    alertname: MortiseNodePoolNotReady
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: typo}
      exp_annotations:
        summary: A NodePool can buy nothing.
        description: See mortise explain nodepool typo.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-pool-cannot-buy

- name: a blocked drain is told, and a long grace period is not
  interval: 1m
  input_series:
  - {series: 'mortise_launcher_oldest_drain_age_seconds{nodepool="web",reason="PodBlocks"}', values: 0+60x60}
  - {series: 'mortise_launcher_oldest_drain_age_seconds{nodepool="batch",reason="Evicting"}', values: 0+60x60}
  - {series: 'mortise_launcher_oldest_drain_age_seconds{nodepool="batch",reason="PodBlocks"}', values: 0x60}
  alert_rule_test:
  - {eval_time: 30m, alertname: MortiseDrainBlocked}
  - eval_time: 40m
    alertname: MortiseDrainBlocked
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: web}
      exp_annotations:
        summary: A drain is blocked after more than 30 minutes.
        description: A node of NodePool web has been draining for 40m 0s. mortise status names what blocks it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-drain-is-blocked

- name: instances that stay on the bill are told, and those that the sweep deals with are not
  interval: 1m
  input_series:
  - {series: mortise_launcher_orphaned_instances, values: 1 1 0x17 5x30}
  - {series: 'mortise_launcher_oldest_termination_age_seconds{nodepool="web"}', values: 0+60x60}
  - {series: 'mortise_launcher_oldest_termination_age_seconds{nodepool="metal"}', values: 0+60x20 0x40}
  alert_rule_test:
  - {eval_time: 16m, alertname: MortiseInstancesLeaked}
  - eval_time: 36m
    alertname: MortiseInstancesLeaked
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Instances without a NodeClaim are being billed.
        description: The sweep has neither adopted nor terminated 5 of them. The launcher's log names them.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#an-instance-does-not-end
  - {eval_time: 20m, alertname: MortiseTerminationStuck}
  - eval_time: 35m
    alertname: MortiseTerminationStuck
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: web}
      exp_annotations:
        summary: A drained node's instance has not been terminated.
        description: An instance of NodePool web has outlived its drain by 35m 0s. mortise status shows EC2's answer.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#an-instance-does-not-end

- name: a needed call that mostly fails is told, and neither some throttling nor a call that Mortise can do without is
  interval: 1m
  input_series:
  - {series: 'mortise_launcher_aws_call_duration_seconds_count{action="DescribeInstances",result="OK"}', values: 0+1x30}
  - {series: 'mortise_launcher_aws_call_duration_seconds_count{action="DescribeInstances",result="NotPermitted"}', values: 0+3x30}
  - {series: 'mortise_launcher_aws_call_duration_seconds_count{action="CreateFleet",result="OK"}', values: 0+9x30}
  - {series: 'mortise_launcher_aws_call_duration_seconds_count{action="CreateFleet",result="Throttled"}', values: 0+1x30}
  - {series: 'mortise_launcher_aws_call_duration_seconds_count{action="GetProducts",result="Unanswered"}', values: 0+1x30}
  alert_rule_test:
  - eval_time: 25m
    alertname: MortiseAWSCallsFailing
    exp_alerts:
    - exp_labels: {severity: warning, action: DescribeInstances}
      exp_annotations:
        summary: Most tries of an AWS call that Mortise depends on fail.
        description: 75% of DescribeInstances calls are throttled, denied or unanswered. The launcher's log has the errors.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#calls-to-aws-fail

- name: a node that stays unhealthy is told, and neither one that is repaired nor a cordon is
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_nodes{nodepool="web",state="Faulty"}', values: 1x10 stale}
  - {series: 'mortise_scheduler_nodes{nodepool="web",state="NotReady"}', values: _x11 1x50}
  - {series: 'mortise_scheduler_nodes{nodepool="batch",state="NotReady"}', values: 1x32 stale}
  - {series: 'mortise_scheduler_nodes{nodepool="batch",state="Cordoned"}', values: 1x60}
  alert_rule_test:
  - {eval_time: 44m, alertname: MortiseNodeUnhealthy}
  - eval_time: 46m
    alertname: MortiseNodeUnhealthy
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: web}
      exp_annotations:
        summary: A NodePool has had unhealthy nodes for 45 minutes.
        description: mortise explain nodepool web names them, and says what holds back their repair.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-node-is-unhealthy

- name: a node that is left behind and a lasting halt are told, and a roll that gets on is not
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_oldest_outdated_node_age_seconds{nodepool="web"}', values: 86000+60x30}
  - {series: 'mortise_scheduler_oldest_outdated_node_age_seconds{nodepool="batch"}', values: 0+60x30}
  - {series: 'mortise_scheduler_roll_halted{nodepool="web"}', values: 1x5 0x25}
  - {series: 'mortise_scheduler_roll_halted{nodepool="batch"}', values: 1x30}
  alert_rule_test:
  - {eval_time: 6m, alertname: MortiseNodesOverdue}
  - {eval_time: 14m, alertname: MortiseRollHalted}
  - eval_time: 20m
    alertname: MortiseNodesOverdue
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: web}
      exp_annotations:
        summary: A node has been due to be replaced for over a day.
        description: mortise explain nodepool web names what keeps it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#nodes-are-outdated
  - eval_time: 20m
    alertname: MortiseRollHalted
    exp_alerts:
    - exp_labels: {severity: warning, nodepool: batch}
      exp_annotations:
        summary: The replacing of a NodePool's outdated nodes has halted.
        description: New nodes or their pods are failing. See mortise explain nodepool batch.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-roll-has-halted

- name: a freeze with no end is told after a day in spite of a change of leader, and one with an end or lifted is not
  interval: 1m
  input_series:
  - {series: 'mortise_scheduler_freeze_remaining_seconds{scope="namespace",name="shop",pod="a"}', values: 1e300x600 stale}
  - {series: 'mortise_scheduler_freeze_remaining_seconds{scope="namespace",name="shop",pod="b"}', values: _x604 1e300x900}
  - {series: 'mortise_scheduler_freeze_remaining_seconds{scope="nodepool",name="holiday"}', values: 1209600-60x1500}
  - {series: 'mortise_scheduler_freeze_remaining_seconds{scope="cluster",name="mortise-system"}', values: 1e300x1200 0x300}
  alert_rule_test:
  - {eval_time: 23h, alertname: MortiseFreezeForgotten}
  - eval_time: 24h10m
    alertname: MortiseFreezeForgotten
    exp_alerts:
    - exp_labels: {severity: warning, scope: namespace, name: shop}
      exp_annotations:
        summary: Evictions have been frozen for a day, with no end in sight.
        description: The freeze has the scope namespace and is set on shop. mortise status says how to lift it.
        runbook_url: https://github.com/mortise-autoscaler/mortise/blob/main/docs/runbook.md#a-freeze-is-forgotten

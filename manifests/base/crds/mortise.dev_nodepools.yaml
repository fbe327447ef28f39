---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodepools.mortise.dev
spec:
  group: mortise.dev
  names:
    categories:
    - mortise
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - mpool
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: Class
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      type: string
    - jsonPath: .status.hourlyCost
      name: USD/h
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="LaunchesHealthy")].reason
      name: Launches
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodePool says which nodes Mortise may buy, how many, and when
          it may take them away.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodePoolSpec is written by the user.
            properties:
              cpuSpeed:
                description: |-
                  cpuSpeed says how a CPU's speed counts beside its price. With Prefer, a clearly faster CPU is bought when it
                  costs at most 1% more, and no node is replaced for its speed. With PerDollar, the pool buys the most work per
                  dollar, and consolidation replaces nodes that give less. With Ignore, only the price counts. When omitted, Prefer.
                enum:
                - Prefer
                - PerDollar
                - Ignore
                type: string
              disruption:
                default: {}
                description: disruption says when nodes may be taken away.
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: |-
                      budgets cap how many nodes may be leaving or not Ready at once. The smallest active one applies. Your budgets
                      replace the default, so keep one without a schedule or reasons. A budget of one node rules out merging several
                      nodes into a larger one, so a lone budget of 10% always lets two nodes be consolidated.
                    items:
                      description: Budget caps how many of a pool's nodes may be leaving
                        at once.
                      properties:
                        duration:
                          description: duration is how long the budget applies after
                            each start.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: use a length of time, such as 8h
                            rule: self != 'Never'
                          - message: use seconds, minutes and hours, such as 90s or
                              1h30m, or Never
                            rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
                        nodes:
                          default: 10%
                          description: nodes is a count, or a percentage of the pool's
                            nodes rounded up.
                          maxLength: 9
                          type: string
                          x-kubernetes-validations:
                          - message: use a quoted count or percentage, such as "5"
                              or "10%"
                            rule: self.matches('^((100|[0-9]{1,2})%|[0-9]+)$')
                        reasons:
                          description: |-
                            reasons are those that the budget applies to. Drifted also covers nodes
                            that are too small for a DaemonSet, those of a deleted pool or class, those
                            beyond a static pool's replicas, and those that break a spot share.
                            When omitted, all.
                          items:
                            description: DisruptionReason is why a node is taken away,
                              as a Budget names it.
                            enum:
                            - Empty
                            - Underutilized
                            - Drifted
                            - Expired
                            type: string
                          maxItems: 10
                          type: array
                          x-kubernetes-list-type: set
                        schedule:
                          description: schedule is a cron expression for when the
                            budget starts to apply. When omitted, it always does.
                          maxLength: 128
                          type: string
                        timeZone:
                          description: timeZone is the schedule's IANA time zone,
                            such as Europe/Berlin. When omitted, UTC.
                          maxLength: 64
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set schedule and duration together, or neither
                        rule: has(self.schedule) == has(self.duration)
                      - message: 'timeZone applies to a schedule: add one, or remove
                          timeZone'
                        rule: '!has(self.timeZone) || has(self.schedule)'
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                  consolidateAfter:
                    default: 0s
                    description: |-
                      consolidateAfter is how long a node's pods must stay the same before it may go to save money. It counts from the
                      scheduler's start at the earliest. Never keeps even empty nodes.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: use seconds, minutes and hours, such as 90s or 1h30m,
                        or Never
                      rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    description: |-
                      consolidationPolicy says which nodes may go to save money. WhenEmpty moves only pods whose priority or deletion
                      cost is so low that evicting them counts for nothing. Balanced also requires that a move's share of the pool's
                      cost is at least half its share of the pool's pods.
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                  onRebalanceRecommendation:
                    description: |-
                      onRebalanceRecommendation replaces a spot node when EC2 advises leaving it, which may be earlier than the
                      two-minute warning. Only budgets without reasons apply to that.
                    type: boolean
                  savingsThreshold:
                    description: savingsThreshold is what a move must save to be worth
                      its evictions.
                    properties:
                      perPod:
                        description: |-
                          perPod is in dollars per hour for each evicted pod. A pod counts for more
                          with a volume or a higher priority or deletion cost, and for less as its node nears
                          expiry. When omitted, it is "0.0005", and rises the faster the pool's pods come and go.
                        maxLength: 20
                        pattern: ^[0-9]{1,6}([.][0-9]+)?$
                        type: string
                      percent:
                        description: percent is of the price of the nodes that go.
                          When omitted, 5.
                        format: int32
                        maximum: 99
                        minimum: 0
                        type: integer
                    type: object
                  unhealthyAfter:
                    description: |-
                      unhealthyAfter is how long a node may be not Ready, or report a fault, before it is replaced. A fault is a False
                      StorageReady, NetworkingReady, KernelReady, ContainerRuntimeReady or AcceleratedHardwareReady condition, or a
                      failed status check of EC2. A failed accelerator is tolerated for ten minutes at most, and an instance that EC2
                      cannot reach for five. Repairs ignore budgets and do not wait for Jobs. They stop while over
                      20% of the pool is unhealthy. Never leaves such nodes alone. When omitted, 30m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: use seconds, minutes and hours, such as 90s or 1h30m,
                        or Never
                      rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
                type: object
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  limits caps the summed capacity of the pool's nodes. The key "nodes" caps their number. The key "hourlyCost"
                  caps their price in dollars per hour, nodeCost included, such as "12.50". A node counts until its instance has
                  ended. Before it is launched, it counts as the largest and most expensive type that it may get. When omitted,
                  there is no cap.
                type: object
              minOnDemand:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  minOnDemand is how many of a workload's replicas must be on nodes that are not spot before any runs on this
                  pool's spot nodes: a count, or a percentage such as 30%. It applies to ReplicaSets, StatefulSets and
                  ReplicationControllers whose pods do not select spot. If a pod's mortise.dev/min-on-demand asks for more, that
                  counts. When omitted, none.
                maxLength: 6
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: use a count such as 2, or a percentage up to 100 such as
                    30%
                  rule: 'type(self) == int ? self >= 0 && self <= 999999 : self.matches(''^([0-9]{1,6}|([0-9]{1,2}|100)%)$'')'
              nodeCost:
                description: |-
                  nodeCost is what each node costs beside its instance, in dollars per hour:
                  agents licensed per host, or the root disk. It favours fewer, larger nodes.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
                x-kubernetes-validations:
                - message: write dollars per hour as a quoted decimal, such as "0.05"
                  rule: self.matches('^[0-9]{1,6}([.][0-9]+)?$')
              replicas:
                description: |-
                  replicas makes the pool static: it keeps this many nodes, with or without pods, and buys none for pending ones.
                  Its nodes are never consolidated, but they take pods from other pools' nodes. Scaling down removes the emptiest
                  nodes that nothing protects. The field cannot be added to a pool or removed from it, and cannot be combined with
                  weight.
                format: int64
                maximum: 5000
                minimum: 0
                type: integer
              reserve:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  description: Reserve is a quantity, or a percentage of a node's
                    allocatable.
                  maxLength: 24
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: use a quantity such as 500m or 1Gi, or a percentage below
                      100 such as 10%
                    rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]{1,2}([.][0-9]+)?%|[0-9]{1,15}([.][0-9]+)?(m|k|[MGT]|[KMGT]i)?)$'')'
                description: |-
                  reserve keeps part of every node free of all but DaemonSet pods. Each value is a quantity, such as 500m, or a
                  percentage of allocatable, such as 10%. Other schedulers do not know of it, and can fill it.
                maxProperties: 16
                type: object
              startupTimeout:
                description: |-
                  startupTimeout is how long a new node may take to become usable by the pods that it was bought for, counted from
                  its NodeClaim's creation. After that it is terminated, and the next try waits for a fifteenth of this time. When
                  omitted, 15m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: use a positive duration, such as 10m
                  rule: self.matches('[1-9]')
                - message: use seconds, minutes and hours, such as 90s or 1h30m, or
                    Never
                  rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
              template:
                description: |-
                  template describes the pool's nodes. A node drifts when the class, labels, annotations or taints change, or when
                  it no longer meets a requirement. Other changes to the pool cause no drift, and nothing drifts while the pool is
                  not Ready.
                properties:
                  metadata:
                    description: metadata is put on every node.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are put on every node.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: labels are put on every node, and pods can select
                          them.
                        maxProperties: 100
                        type: object
                    type: object
                  spec:
                    description: NodeTemplateSpec says what a pool's nodes may be.
                    properties:
                      expireAfter:
                        default: 720h
                        description: |-
                          expireAfter is the age at which a node is replaced, or Never. An expired node waits for its replacement, the
                          budgets and its pods' protections. With a terminationGracePeriod it waits only until about ten minutes of that
                          are left, and is then drained. That clock restarts when either setting changes, a pause ends or the scheduler
                          restarts. At most a tenth of the pool is forced out at once, and none while new nodes are failing.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: use seconds, minutes and hours, such as 90s or
                            1h30m, or Never
                          rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
                      nodeClassRef:
                        description: nodeClassRef names the EC2NodeClass that gives
                          the image, network and disks.
                        properties:
                          group:
                            default: mortise.dev
                            description: group can only be mortise.dev.
                            type: string
                            x-kubernetes-validations:
                            - message: use the group mortise.dev; mortise convert
                                rewrites Karpenter's objects
                              rule: self == 'mortise.dev'
                          kind:
                            default: EC2NodeClass
                            description: kind can only be EC2NodeClass.
                            type: string
                            x-kubernetes-validations:
                            - message: use the kind EC2NodeClass
                              rule: self == 'EC2NodeClass'
                          name:
                            description: name is the class's.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      requirements:
                        description: |-
                          requirements narrow what may be bought; all must hold. A key that instance
                          types do not define becomes a node label, with a value of the planner's
                          choice. When omitted, everything is allowed.
                        items:
                          description: Requirement is a condition on one node label.
                          properties:
                            key:
                              description: key is a node label, such as karpenter.k8s.aws/instance-family.
                              maxLength: 316
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: 'a node''s hostname cannot be chosen: remove
                                  this requirement'
                                rule: self != 'kubernetes.io/hostname'
                            minValues:
                              description: |-
                                minValues is how many different values of this key every NodeClaim's
                                offerings must have, so that EC2 has a choice.
                              format: int32
                              maximum: 50
                              minimum: 1
                              type: integer
                            operator:
                              description: Operator compares a label with a Requirement's
                                values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              description: values are what the operator compares the
                                label with.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 2000
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: the operator In needs at least one value
                            rule: self.operator != 'In' || (has(self.values) && size(self.values)
                              > 0)
                          - message: 'the operators Exists and DoesNotExist take no
                              values: remove them, or use In or NotIn'
                            rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                              || !has(self.values) || size(self.values) == 0'
                          - message: the operators Gt, Lt, Gte and Lte take one whole
                              number in quotes, such as ["4"]
                            rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte''])
                              || (has(self.values) && size(self.values) == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                          - message: 'minValues is more than the number of values:
                              lower it or add values'
                            rule: '!has(self.minValues) || self.operator != ''In''
                              || !has(self.values) || size(self.values) >= self.minValues'
                        maxItems: 100
                        type: array
                        x-kubernetes-list-type: atomic
                      startupTaints:
                        description: |-
                          startupTaints are put on every node at boot, for an agent to remove.
                          Pods need not tolerate them.
                        items:
                          description: |-
                            The node this Taint is attached to has the "effect" on
                            any pod that does not tolerate the Taint.
                          properties:
                            effect:
                              description: |-
                                Required. The effect of the taint on pods
                                that do not tolerate the taint.
                                Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: a taint's effect must be NoSchedule, PreferNoSchedule
                            or NoExecute
                          rule: self.all(t, t.effect in ['NoSchedule', 'PreferNoSchedule',
                            'NoExecute'])
                      taints:
                        description: taints are put on every node. Only pods that
                          tolerate them get nodes from this pool.
                        items:
                          description: |-
                            The node this Taint is attached to has the "effect" on
                            any pod that does not tolerate the Taint.
                          properties:
                            effect:
                              description: |-
                                Required. The effect of the taint on pods
                                that do not tolerate the taint.
                                Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        maxItems: 50
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: a taint's effect must be NoSchedule, PreferNoSchedule
                            or NoExecute
                          rule: self.all(t, t.effect in ['NoSchedule', 'PreferNoSchedule',
                            'NoExecute'])
                      terminationGracePeriod:
                        description: |-
                          terminationGracePeriod is the longest that a drain may take. It overrides
                          PodDisruptionBudgets and do-not-disrupt. When omitted, a drain waits for them.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: use seconds, minutes and hours, such as 90s or
                            1h30m, or Never
                          rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
                    required:
                    - nodeClassRef
                    type: object
                required:
                - spec
                type: object
              weight:
                description: |-
                  weight orders pools: a pod gets a node from the heaviest pool that can
                  serve it, and price decides among equals. When omitted, 0.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - fieldPath: .replicas
              message: 'adding or removing replicas would change every node''s fate
                at once: create another NodePool instead'
              rule: has(self.replicas) == has(oldSelf.replicas)
            - fieldPath: .weight
              message: 'a pool with replicas buys nothing for pending pods, so weight
                would do nothing: remove it'
              rule: '!has(self.replicas) || !has(self.weight)'
          status:
            default:
              observedGeneration: -1
            description: NodePoolStatus is written by the scheduler.
            properties:
              breakers:
                description: |-
                  breakers are the kinds of launch that have failed and are being held back. Each is as narrow as the evidence
                  allows, and widens when another type fails in the same way.
                items:
                  description: |-
                    Breaker holds back launches of a kind that failed. Until retryTime none is
                    made; after it, one at a time until one succeeds.
                  properties:
                    capacityTypes:
                      description: capacityTypes are the capacity types held back.
                        When omitted, all.
                      items:
                        description: CapacityType is how an instance is paid for.
                        enum:
                        - on-demand
                        - spot
                        - reserved
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    failures:
                      description: failures counts the tries that have failed in a
                        row.
                      format: int32
                      type: integer
                    imageKind:
                      description: imageKind confines the breaker to the types that
                        boot one kind of image, such as arm64 or amd64/nvidia.
                      type: string
                    instanceTypes:
                      description: instanceTypes are the types held back. When omitted,
                        all.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    lastFailureTime:
                      description: lastFailureTime is when the latest try failed.
                      format: date-time
                      type: string
                    message:
                      description: message describes the latest failure.
                      type: string
                    owners:
                      description: owners confines the breaker to these owners' pods,
                        named as in seats.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      description: reason is that of the NodeClaim's LaunchFailed
                        or Unfit condition.
                      type: string
                    resource:
                      description: resource confines the breaker to pods that request
                        it.
                      type: string
                    retryTime:
                      description: retryTime is when the next try may start.
                      format: date-time
                      type: string
                    setup:
                      description: |-
                        setup is a digest of the pool, its class and the DaemonSets at the time of
                        the failure. The breaker closes on a change that could mend the failure.
                      type: string
                    shapes:
                      description: shapes extend owners to like pods of other owners,
                        such as a CronJob's next run.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    zones:
                      description: zones are the zones held back. When omitted, all.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - failures
                  - lastFailureTime
                  - message
                  - reason
                  - retryTime
                  - setup
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              charges:
                description: |-
                  charges are NodeClaims about to be created. They are recorded first, so
                  that no stale cache or second leader can pass the limits.
                items:
                  description: Charge is what one NodeClaim takes from its pool's
                    limits.
                  properties:
                    nodeClaim:
                      type: string
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: ResourceList is a set of (resource name, quantity)
                        pairs.
                      type: object
                    time:
                      format: date-time
                      type: string
                  required:
                  - nodeClaim
                  - resources
                  - time
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - nodeClaim
                x-kubernetes-list-type: map
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              daemons:
                description: |-
                  daemons are the DaemonSets that real nodes have shown to need more than their templates say. An entry lasts
                  until its DaemonSet changes, even when no node is left.
                items:
                  description: LearnedDaemon is what real nodes have shown of one
                    DaemonSet.
                  properties:
                    name:
                      description: name is namespace/name.
                      type: string
                    requests:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: requests are those of its pods, if admission has
                        made them larger than the template.
                      type: object
                    revision:
                      description: revision is its UID and generation. What was learned
                        of another revision does not count.
                      type: string
                    runsOn:
                      description: runsOn says where it runs because of labels that
                        nodes gain after boot. Each entry is the pool, or pool/instance-family.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - revision
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              hourlyCost:
                description: hourlyCost is the price of the pool's nodes, in dollars.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
              nodes:
                description: nodes counts the pool's NodeClaims.
                format: int32
                type: integer
              observedGeneration:
                description: observedGeneration is the generation that the conditions
                  describe.
                format: int64
                type: integer
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: resources is what counts against the limits.
                type: object
              roll:
                description: roll is set while nodes that are due to go are being
                  replaced.
                properties:
                  step:
                    description: step is how many nodes may go at once. It starts
                      at 1, and doubles each time that moved pods become Ready.
                    format: int32
                    type: integer
                  target:
                    description: target is a digest of the pool's template, its class
                      and the images. The roll starts again when they change.
                    type: string
                  wave:
                    description: wave is the latest move, until its pods are Ready.
                    properties:
                      drainTime:
                        description: drainTime is when the last pod had left.
                        format: date-time
                        type: string
                      nodeClaims:
                        description: nodeClaims are those that go.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      owners:
                        description: owners are the controllers, as namespace/Kind/name,
                          of the moved pods that were Ready.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                      pods:
                        description: pods counts those pods.
                        format: int32
                        type: integer
                      startTime:
                        description: startTime is when the move was decided.
                        format: date-time
                        type: string
                    required:
                    - nodeClaims
                    - startTime
                    type: object
                required:
                - step
                - target
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes a node label: use at most 63 characters'
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}

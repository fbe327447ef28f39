---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: nodeclaims.mortise.dev
spec:
  group: mortise.dev
  names:
    categories:
    - mortise
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    shortNames:
    - mclaim
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.instanceType
      name: Type
      type: string
    - jsonPath: .status.capacityType
      name: Capacity
      type: string
    - jsonPath: .status.zone
      name: Zone
      type: string
    - jsonPath: .status.price
      name: USD/h
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.instanceID
      name: Instance
      priority: 1
      type: string
    - jsonPath: .status.imageID
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeClaim is the request for one node, and then the record of it. Deleting it
          drains the node and terminates the instance.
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
            description: NodeClaimSpec is written by the scheduler.
            properties:
              allocatable:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: allocatable is the least room that any of the offerings
                  has.
                type: object
              annotations:
                additionalProperties:
                  type: string
                type: object
              capacity:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: capacity is the most that any of the offerings counts
                  against the pool's limits.
                type: object
              daemonSets:
                description: daemonSets, each as namespace/name, get their pods on
                  the node before it opens.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              labels:
                additionalProperties:
                  type: string
                description: |-
                  labels are those that the node has whichever offering is launched. The
                  launcher adds those of the offering that it gets.
                type: object
              move:
                description: move is set while the node is about to be taken away,
                  and says why.
                properties:
                  departureTime:
                    description: departureTime is when its pods began to leave.
                    format: date-time
                    type: string
                  evictedFirst:
                    description: |-
                      evictedFirst are the Deployments, each as namespace/name, whose successors
                      could not run beside the pods that they replace.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  evictions:
                    description: evictions counts the pods on those nodes. The move
                      is dropped if more come.
                    format: int32
                    type: integer
                  message:
                    description: message gives the saving and the evictions.
                    type: string
                  nodeClaims:
                    description: nodeClaims are all that leave together, this one
                      included.
                    items:
                      type: string
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  reason:
                    description: reason is why the nodes go.
                    type: string
                  replacements:
                    description: replacements are the NodeClaims that were created
                      for the move.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  startTime:
                    description: startTime is when the move was decided.
                    format: date-time
                    type: string
                  usesDueNodes:
                    description: |-
                      usesDueNodes is true when its pods may go to nodes that are due to go
                      themselves, since the pool's limits leave room for no replacement.
                    type: boolean
                required:
                - nodeClaims
                - reason
                - startTime
                type: object
              nodeClass:
                description: nodeClass names the EC2NodeClass that it is launched
                  with.
                type: string
              nodePool:
                description: nodePool names the pool that the node is bought from.
                type: string
              offerings:
                description: |-
                  offerings are what may be launched, best first. Each holds all the seats,
                  and all have one capacity type.
                items:
                  description: ClaimOffering is one thing that a NodeClaim may launch.
                  properties:
                    capacityType:
                      description: CapacityType is how an instance is paid for.
                      enum:
                      - on-demand
                      - spot
                      - reserved
                      type: string
                    instanceType:
                      type: string
                    price:
                      description: price is what the plan assumed, in dollars per
                        hour.
                      maxLength: 20
                      pattern: ^[0-9]{1,6}([.][0-9]+)?$
                      type: string
                    reservationID:
                      type: string
                    zone:
                      type: string
                  required:
                  - capacityType
                  - instanceType
                  - price
                  - zone
                  type: object
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              purpose:
                description: purpose says whom the node was bought for, and why this
                  type.
                type: string
              seats:
                description: |-
                  seats are the room held for the pods that the node was bought for. They
                  are cleared once filled or unwanted.
                items:
                  description: Seat is room on a node for pods of one owner and one
                    shape.
                  properties:
                    count:
                      description: count is how many such pods are wanted on the node,
                        those already there included.
                      format: int32
                      minimum: 1
                      type: integer
                    owner:
                      description: |-
                        owner is namespace/Kind/name: the pods' controller, or the pod itself if
                        it is bare or has volumes of its own.
                      type: string
                    priority:
                      description: priority is the pods'. A seat yields to a pod of
                        higher priority.
                      format: int32
                      type: integer
                    requests:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: requests are those of one pod.
                      type: object
                    shape:
                      description: |-
                        shape is a digest of the pods' requests and placement rules, which tells
                        apart one owner's unlike pods.
                      type: string
                  required:
                  - count
                  - owner
                  - shape
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              startupTaints:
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
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint
                        was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              startupTimeout:
                description: startupTimeout is the pool's, counted from the claim's
                  creation.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: use seconds, minutes and hours, such as 90s or 1h30m, or
                    Never
                  rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
              taints:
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
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: TimeAdded represents the time at which the taint
                        was added.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              terminationGracePeriod:
                description: terminationGracePeriod is the pool's, counted from the
                  claim's deletion.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: use seconds, minutes and hours, such as 90s or 1h30m, or
                    Never
                  rule: self.matches('^(([0-9]{1,6}(s|m|h))+|Never)$')
            required:
            - nodeClass
            - nodePool
            - offerings
            type: object
          status:
            description: NodeClaimStatus is written by the launcher, but for the scheduler's
              own conditions.
            properties:
              capacityType:
                description: CapacityType is how an instance is paid for.
                enum:
                - on-demand
                - spot
                - reserved
                type: string
              certificateAuthorities:
                description: |-
                  certificateAuthorities has a digest of each of the cluster's certificate authorities that the node trusts.
                  The node has drifted when the cluster has another.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              classDigests:
                additionalProperties:
                  type: string
                description: |-
                  classDigests has a digest of each setting of the class that the instance
                  was launched with. The node has drifted when one of them differs.
                type: object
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
              history:
                description: history is written by the scheduler, so that its next
                  leader judges moves as this one does.
                properties:
                  droppedMove:
                    description: droppedMove is the latest move of the node that was
                      given up.
                    properties:
                      message:
                        description: message says why the move was dropped.
                        type: string
                      retryTime:
                        format: date-time
                        type: string
                      time:
                        description: time is when that was, and retryTime when the
                          node may be in a move again.
                        format: date-time
                        type: string
                    required:
                    - message
                    - retryTime
                    - time
                    type: object
                type: object
              imageID:
                type: string
              instanceID:
                type: string
              instanceType:
                type: string
              interruptionTime:
                description: interruptionTime is when EC2 takes the instance away.
                  The drain ends by then.
                format: date-time
                type: string
              launch:
                description: launch is a call to EC2 whose result is not yet on all
                  of its NodeClaims.
                properties:
                  capacityType:
                    description: CapacityType is how an instance is paid for.
                    enum:
                    - on-demand
                    - spot
                    - reserved
                    type: string
                  certificateAuthorities:
                    description: certificateAuthorities goes to each claim too.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  classDigests:
                    additionalProperties:
                      type: string
                    description: classDigests goes to each claim that gets an instance.
                    type: object
                  nodeClaims:
                    description: nodeClaims get one instance each.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  options:
                    items:
                      description: LaunchOption is one thing that a Launch lets EC2
                        choose, best first.
                      properties:
                        imageID:
                          type: string
                        instanceType:
                          type: string
                        launchTemplate:
                          type: string
                        reclaimTime:
                          description: reclaimTime is set if the reservation is a
                            capacity block.
                          format: date-time
                          type: string
                        reservationID:
                          type: string
                        subnetID:
                          type: string
                        zone:
                          type: string
                        zoneID:
                          type: string
                      required:
                      - imageID
                      - instanceType
                      - launchTemplate
                      - subnetID
                      - zone
                      - zoneID
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  placementGroupID:
                    description: placementGroupID is the group that the options' launch
                      templates name.
                    type: string
                  prioritized:
                    description: prioritized makes a spot launch follow the order
                      of the options, where overlays have changed it from that of
                      EC2's prices.
                    type: boolean
                  tags:
                    additionalProperties:
                      type: string
                    type: object
                  time:
                    description: time is when the call was first made.
                    format: date-time
                    type: string
                  token:
                    description: token is the call's client token, and a tag on its
                      instances.
                    type: string
                required:
                - capacityType
                - classDigests
                - nodeClaims
                - options
                - tags
                - time
                - token
                type: object
              listPrice:
                description: listPrice is what the price would be without that overlay.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
              nodeName:
                description: nodeName is set once the instance has joined the cluster.
                type: string
              overlay:
                description: overlay names the overlay that sets the price, if any
                  does.
                type: string
              placementGroupID:
                type: string
              price:
                description: price is the instance's at launch, in dollars per hour,
                  with the class's overlays as they are now.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
              reclaimTime:
                description: |-
                  reclaimTime is set if the reservation is a capacity block. It is when EC2 begins to terminate the block's
                  instances, and moves if the block is extended. The node is drained before then.
                format: date-time
                type: string
              reservationID:
                type: string
              subnetID:
                type: string
              zone:
                type: string
              zoneID:
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

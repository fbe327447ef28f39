---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: catalogslices.mortise.dev
spec:
  group: mortise.dev
  names:
    categories:
    - mortise
    kind: CatalogSlice
    listKind: CatalogSliceList
    plural: catalogslices
    shortNames:
    - mslice
    singular: catalogslice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeClass
      name: Class
      type: string
    - jsonPath: .spec.family
      name: Family
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CatalogSlice lists what one EC2NodeClass can launch from one instance family.
          The launcher writes it.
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
            description: CatalogSliceSpec holds the instance types of one family.
            properties:
              family:
                description: family is the part of the types' names before the dot.
                type: string
              instanceTypes:
                description: instanceTypes are those that some NodePool of the class
                  admits.
                items:
                  description: InstanceType is an EC2 instance type as a node of one
                    class.
                  properties:
                    allocatable:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: allocatable is the room that a node has for pods.
                      type: object
                    capacity:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: capacity is what a node counts against a pool's
                        limits.
                      type: object
                    cpuScore:
                      description: cpuScore is the speed of one vCPU, in any unit
                        that all types share. When omitted, it is unknown.
                      format: int64
                      type: integer
                    devices:
                      description: devices are what a node publishes for dynamic resource
                        allocation, if its drivers run.
                      items:
                        description: DeviceGroup is some devices of one node that
                          are alike.
                        properties:
                          allowMultipleAllocations:
                            description: allowMultipleAllocations is true when several
                              claims can share a device's capacity.
                            type: boolean
                          attributes:
                            additionalProperties:
                              description: DeviceAttribute must have exactly one field
                                set.
                              properties:
                                bool:
                                  description: BoolValue is a true/false value.
                                  type: boolean
                                bools:
                                  description: BoolValues is a non-empty list of true/false
                                    values.
                                  items:
                                    type: boolean
                                  type: array
                                  x-kubernetes-list-type: atomic
                                int:
                                  description: IntValue is a number.
                                  format: int64
                                  type: integer
                                ints:
                                  description: |-
                                    IntValues is a non-empty list of numbers.

                                    This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                                  items:
                                    format: int64
                                    type: integer
                                  type: array
                                  x-kubernetes-list-type: atomic
                                string:
                                  description: StringValue is a string. Must not be
                                    longer than 64 characters.
                                  type: string
                                strings:
                                  description: |-
                                    StringValues is a non-empty list of strings.
                                    Each string must not be longer than 64 characters.

                                    This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                                version:
                                  description: |-
                                    VersionValue is a semantic version according to semver.org spec 2.0.0.
                                    Must not be longer than 64 characters.
                                  type: string
                                versions:
                                  description: |-
                                    VersionValues is a non-empty list of semantic versions according to semver.org spec 2.0.0.
                                    Each version string must not be longer than 64 characters.

                                    This is an alpha field and requires enabling the DRAListTypeAttributes feature gate.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              type: object
                            description: attributes are what selectors read, written
                              as in a ResourceSlice.
                            maxProperties: 32
                            type: object
                          capacity:
                            additionalProperties:
                              description: DeviceCapacity describes a quantity associated
                                with a device.
                              properties:
                                requestPolicy:
                                  description: |-
                                    RequestPolicy defines how this DeviceCapacity must be consumed
                                    when the device is allowed to be shared by multiple allocations.

                                    The Device must have allowMultipleAllocations set to true in order to set a requestPolicy.

                                    If unset, capacity requests are unconstrained:
                                    requests can consume any amount of capacity, as long as the total consumed
                                    across all allocations does not exceed the device's defined capacity.
                                    If request is also unset, default is the full capacity value.
                                  properties:
                                    default:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        Default specifies how much of this capacity is consumed by a request
                                        that does not contain an entry for it in DeviceRequest's Capacity.
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    validRange:
                                      description: |-
                                        ValidRange defines an acceptable quantity value range in consuming requests.

                                        If this field is set,
                                        Default must be defined and it must fall within the defined ValidRange.

                                        If the requested amount does not fall within the defined range, the request violates the policy,
                                        and this device cannot be allocated.

                                        If the request doesn't contain this capacity entry, Default value is used.
                                      properties:
                                        max:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: |-
                                            Max defines the upper limit for capacity that can be requested.

                                            Max must be less than or equal to the capacity value.
                                            Min and requestPolicy.default must be less than or equal to the maximum.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        min:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: |-
                                            Min specifies the minimum capacity allowed for a consumption request.

                                            Min must be greater than or equal to zero,
                                            and less than or equal to the capacity value.
                                            requestPolicy.default must be more than or equal to the minimum.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        step:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: |-
                                            Step defines the step size between valid capacity amounts within the range.

                                            Max (if set) and requestPolicy.default must be a multiple of Step.
                                            Min + Step must be less than or equal to the capacity value.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - min
                                      type: object
                                    validValues:
                                      description: |-
                                        ValidValues defines a set of acceptable quantity values in consuming requests.

                                        Must not contain more than 10 entries.
                                        Must be sorted in ascending order.

                                        If this field is set,
                                        Default must be defined and it must be included in ValidValues list.

                                        If the requested amount does not match any valid value but smaller than some valid values,
                                        the scheduler calculates the smallest valid value that is greater than or equal to the request.
                                        That is: min(ceil(requestedValue) ∈ validValues), where requestedValue ≤ max(validValues).

                                        If the requested amount exceeds all valid values, the request violates the policy,
                                        and this device cannot be allocated.
                                      items:
                                        anyOf:
                                        - type: integer
                                        - type: string
                                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                        x-kubernetes-int-or-string: true
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  type: object
                                value:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: |-
                                    Value defines how much of a certain capacity that device has.

                                    This field reflects the fixed total capacity and does not change.
                                    The consumed amount is tracked separately by scheduler
                                    and does not affect this value.
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - value
                              type: object
                            description: capacity is what one device has, written
                              as in a ResourceSlice.
                            maxProperties: 32
                            type: object
                          count:
                            format: int32
                            type: integer
                          driver:
                            description: driver is the name of the dynamic resource
                              allocation driver, such as gpu.nvidia.com.
                            maxLength: 63
                            minLength: 1
                            type: string
                          learned:
                            description: learned is true when a real node published
                              them.
                            type: boolean
                        required:
                        - count
                        - driver
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    labels:
                      additionalProperties:
                        type: string
                      description: labels are the node labels that follow from the
                        type and the region.
                      type: object
                    learned:
                      description: learned is true when allocatable is what real nodes
                        reported, not a prediction.
                      type: boolean
                    name:
                      type: string
                    offerings:
                      items:
                        description: Offering is one way to buy an instance type.
                        properties:
                          available:
                            description: available is false while a launch would fail.
                            type: boolean
                          capacityType:
                            description: CapacityType is how an instance is paid for.
                            enum:
                            - on-demand
                            - spot
                            - reserved
                            type: string
                          estimated:
                            description: estimated is true when the price is not one
                              that AWS quoted.
                            type: boolean
                          interruptionRate:
                            description: |-
                              interruptionRate is how many interruptions 100 such spot instances can expect in a month. When omitted,
                              nothing is known of it.
                            format: int64
                            type: integer
                          listPrice:
                            description: listPrice is what the price would be without
                              that overlay.
                            maxLength: 20
                            pattern: ^[0-9]{1,6}([.][0-9]+)?$
                            type: string
                          message:
                            description: message says in a sentence why the offering
                              is not available.
                            type: string
                          overlay:
                            description: overlay names the class's overlay that set
                              the price, if any did.
                            type: string
                          price:
                            description: price is in dollars per hour. A reservation
                              is paid for already, so its price is 0.
                            maxLength: 20
                            pattern: ^[0-9]{1,6}([.][0-9]+)?$
                            type: string
                          reason:
                            description: reason says in a word why the offering is
                              not available.
                            type: string
                          reclaimTime:
                            description: reclaimTime is set if the reservation is
                              a capacity block. It is when EC2 begins to terminate
                              its instances.
                            format: date-time
                            type: string
                          reservationID:
                            description: reservationID names the capacity reservation
                              of a reserved offering.
                            type: string
                          reservedCount:
                            description: |-
                              reservedCount is how many of the reservation's instances this cluster can
                              have: those that are free, and those that its NodeClaims hold.
                            format: int32
                            type: integer
                          retryTime:
                            description: retryTime is when an offering that EC2 has
                              refused is tried again.
                            format: date-time
                            type: string
                          zone:
                            type: string
                          zoneID:
                            type: string
                        required:
                        - available
                        - capacityType
                        - price
                        - zone
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    volumeLimits:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: volumeLimits is how many volumes a node can attach,
                        by CSI driver.
                      type: object
                  required:
                  - allocatable
                  - capacity
                  - labels
                  - name
                  - offerings
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodeClass:
                description: nodeClass names the EC2NodeClass.
                type: string
              spotHistory:
                description: spotHistory is what the cluster has seen of the family's
                  spot instances. A new launcher goes on from it.
                items:
                  description: SpotHistory counts the interruptions of one type in
                    one zone, and the hours that such instances ran.
                  properties:
                    instanceHours:
                      format: int64
                      type: integer
                    instanceType:
                      type: string
                    interruptions:
                      format: int64
                      type: integer
                    since:
                      description: since is when the counts began, or were last halved
                        so that old events fade.
                      format: date-time
                      type: string
                    zone:
                      type: string
                  required:
                  - instanceType
                  - since
                  - zone
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            required:
            - family
            - instanceTypes
            - nodeClass
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: ec2nodeclasses.mortise.dev
spec:
  group: mortise.dev
  names:
    categories:
    - mortise
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    plural: ec2nodeclasses
    shortNames:
    - mclass
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'EC2NodeClass says how nodes are launched: image, network, disks
          and kubelet settings.'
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
            description: |-
              EC2NodeClassSpec is written by the user. In each list of selector terms, a
              resource is selected when it matches every field of any one term.
            properties:
              allEFAInterfaces:
                description: |-
                  allEFAInterfaces gives each node as many Elastic Fabric Adapters as its type can
                  have, as vpc.amazonaws.com/efa. A type that can have none is offered without.
                type: boolean
              amiFamily:
                description: amiFamily decides the format of the user data. It follows
                  from an alias, and is required without one.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: 'Windows is not supported: use AL2023, Bottlerocket or
                    Custom'
                  rule: '!self.startsWith(''Windows'')'
                - message: 'AL2 is not supported, and has no image for Kubernetes
                    1.33 or later: use AL2023'
                  rule: self != 'AL2'
                - message: use AL2023, Bottlerocket or Custom
                  rule: self in ['AL2023', 'Bottlerocket', 'Custom', 'AL2'] || self.startsWith('Windows')
              amiSelectorTerms:
                description: |-
                  amiSelectorTerms select the images. Each instance type gets the newest that suits it.
                  Only an alias picks by accelerator. With other terms every type of an architecture gets the same image.
                items:
                  description: AMISelectorTerm selects images.
                  properties:
                    alias:
                      description: alias is family@version for the EKS images, such
                        as al2023@latest. It must be the only term.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: 'Windows is not supported: use al2023@latest or bottlerocket@latest'
                        rule: '!self.startsWith(''windows'')'
                      - message: 'AL2 is not supported, and has no image for Kubernetes
                          1.33 or later: use al2023@latest'
                        rule: '!self.startsWith(''al2@'')'
                      - message: write al2023@latest, al2023@v20260101, bottlerocket@latest
                          or bottlerocket@v1.50.0
                        rule: self.matches('^(al2023@(latest|v[0-9]{8})|bottlerocket@(latest|v?[0-9][0-9a-z.-]*)|al2@.*|windows.*)$')
                    id:
                      description: id names one image.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write an id such as ami-0123456789abcdef0
                        rule: self.matches('^ami-[0-9a-z]+$')
                    name:
                      description: name may hold the wildcard *.
                      minLength: 1
                      type: string
                    owner:
                      description: owner is an account id, self or amazon. When omitted
                        beside a name, self and amazon.
                      type: string
                    ssmParameter:
                      description: ssmParameter names a parameter whose value is an
                        image id.
                      minLength: 1
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: tags must all be present. The value * matches any
                        value.
                      maxProperties: 20
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set just one of alias, id, ssmParameter, or tags and
                      name
                    rule: '[has(self.alias), has(self.id), has(self.ssmParameter),
                      has(self.name) || (has(self.tags) && size(self.tags) > 0)].exists_one(set,
                      set)'
                  - message: 'owner narrows a search by name or tags: add one, or
                      remove owner'
                    rule: '!has(self.owner) || has(self.name) || has(self.tags)'
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'an alias must be the only term: remove the others'
                  rule: size(self) == 1 || !self.exists(t, has(t.alias))
              associatePublicIPAddress:
                description: associatePublicIPAddress gives or denies nodes a public
                  address. When omitted, the subnet decides.
                type: boolean
              avoidZones:
                description: |-
                  avoidZones, by name or id, get no new nodes. Nodes that are there stay, and
                  while the list is not empty no node of the class is disrupted voluntarily.
                  An ARC zonal shift has the same effect, if the EKS cluster has zonal shift enabled.
                items:
                  type: string
                maxItems: 30
                type: array
                x-kubernetes-list-type: set
              blockDeviceMappings:
                description: |-
                  blockDeviceMappings are the nodes' disks. When omitted, 20Gi of encrypted gp3.
                  A disk of the image that is not listed keeps its size, and is encrypted too. If it is gp2, it becomes gp3.
                items:
                  description: BlockDeviceMapping is one disk.
                  properties:
                    deviceName:
                      description: deviceName is where the disk is attached, such
                        as /dev/xvda.
                      type: string
                    ebs:
                      description: EBS describes an EBS volume, with the meanings
                        that the fields have in EC2.
                      properties:
                        deleteOnTermination:
                          description: deleteOnTermination says whether the volume
                            goes with its instance. When omitted, it does.
                          type: boolean
                        encrypted:
                          description: encrypted says whether the volume is encrypted.
                            When omitted, it is.
                          type: boolean
                        iops:
                          description: iops is the provisioned operations per second.
                          format: int32
                          type: integer
                        kmsKeyID:
                          description: kmsKeyID names the key that encrypts the volume.
                          type: string
                        snapshotID:
                          description: snapshotID names the snapshot that the volume
                            starts from.
                          type: string
                        throughput:
                          description: throughput is the provisioned MiB per second
                            of a gp3 volume.
                          format: int32
                          type: integer
                        volumeInitializationRate:
                          description: volumeInitializationRate is the MiB per second
                            at which the snapshot is loaded.
                          format: int32
                          type: integer
                        volumeSize:
                          anyOf:
                          - type: integer
                          - type: string
                          description: volumeSize is a quantity such as 100Gi. When
                            omitted, the snapshot's.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        volumeType:
                          description: volumeType is EC2's. When omitted, gp3.
                          enum:
                          - standard
                          - io1
                          - io2
                          - gp2
                          - gp3
                          - sc1
                          - st1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set volumeSize, such as 50Gi, or snapshotID
                        rule: has(self.volumeSize) || has(self.snapshotID)
                      - message: 'volumeInitializationRate applies to a snapshot:
                          set snapshotID, or remove it'
                        rule: '!has(self.volumeInitializationRate) || has(self.snapshotID)'
                    rootVolume:
                      description: rootVolume marks the disk that holds the kubelet's
                        directory, and so the ephemeral storage.
                      type: boolean
                  required:
                  - deviceName
                  - ebs
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: mark only one disk as rootVolume
                  rule: self.filter(d, has(d.rootVolume) && d.rootVolume).size() <=
                    1
              capacityReservationSelectorTerms:
                description: |-
                  capacityReservationSelectorTerms select on-demand capacity reservations and capacity blocks, which are used
                  first. Reservations that are interruptible, dedicated, not for Linux, or in another placement group are not
                  used. The condition CapacityReservationsReady names them.
                items:
                  description: CapacityReservationSelectorTerm selects on-demand capacity
                    reservations and capacity blocks.
                  properties:
                    id:
                      description: id names one reservation.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write an id such as cr-0123456789abcdef0
                        rule: self.matches('^cr-[0-9a-z]+$')
                    instanceMatchCriteria:
                      description: instanceMatchCriteria selects only open or only
                        targeted reservations.
                      enum:
                      - open
                      - targeted
                      type: string
                    ownerID:
                      description: ownerID is the account that owns the reservation.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: tags must all be present. The value * matches any
                        value.
                      maxProperties: 20
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set either id, or tags or instanceMatchCriteria
                    rule: has(self.id) != (has(self.instanceMatchCriteria) || (has(self.tags)
                      && size(self.tags) > 0))
                maxItems: 30
                type: array
                x-kubernetes-list-type: atomic
              connectionTracking:
                description: connectionTracking is Karpenter's field. It is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              context:
                description: context is Karpenter's field. It is refused.
                type: string
              cpuOptions:
                description: cpuOptions is Karpenter's field. It is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              detailedMonitoring:
                description: detailedMonitoring turns on EC2's one-minute metrics.
                type: boolean
              devices:
                description: |-
                  devices declare what drivers of dynamic resource allocation publish, so that the first node can be bought for
                  a ResourceClaim. NVIDIA's GPUs and EFA need no entry. What a real node publishes replaces an entry, and
                  changing one drifts no node.
                items:
                  description: DeclaredDevices says what a driver publishes on the
                    nodes of some instance types.
                  properties:
                    allowMultipleAllocations:
                      description: allowMultipleAllocations is true when several claims
                        can share a device's capacity.
                      type: boolean
                    attributes:
                      additionalProperties:
                        description: DeviceAttribute must have exactly one field set.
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
                            description: StringValue is a string. Must not be longer
                              than 64 characters.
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
                      description: attributes are what selectors read, written as
                        in a ResourceSlice.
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
                      description: capacity is what one device has, written as in
                        a ResourceSlice.
                      maxProperties: 32
                      type: object
                    count:
                      description: |-
                        count is how many such devices a node has. Entries with a count replace what Mortise predicts of their
                        driver, and 0 says that the driver does not run. An entry without a count adds its attributes and capacity
                        to the driver's other devices.
                      format: int32
                      maximum: 128
                      minimum: 0
                      type: integer
                    driver:
                      description: driver is the name of the dynamic resource allocation
                        driver, such as gpu.nvidia.com.
                      maxLength: 63
                      minLength: 1
                      type: string
                    requirements:
                      description: requirements select instance types by their labels.
                        When omitted, all are selected.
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
                        - message: 'minValues is more than the number of values: lower
                            it or add values'
                          rule: '!has(self.minValues) || self.operator != ''In'' ||
                            !has(self.values) || size(self.values) >= self.minValues'
                      maxItems: 20
                      type: array
                      x-kubernetes-list-type: atomic
                      x-kubernetes-validations:
                      - message: select by labels of the instance type alone, and
                          without minValues
                        rule: self.all(r, (r.key.startsWith('karpenter.k8s.aws/instance-')
                          || r.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch'])
                          && !has(r.minValues))
                  required:
                  - driver
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              extraResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  extraResources are what every node has because of its user data or a device
                  plugin, such as hugepages-2Mi. Huge pages are taken from allocatable memory.
                type: object
              instanceProfile:
                description: |-
                  instanceProfile is an existing instance profile for the nodes. With neither
                  this nor role, the launcher's --default-instance-profile applies.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: give the instance profile's name, not its ARN
                  rule: self != '' && !self.startsWith('arn:')
              instanceStorePolicy:
                description: instanceStorePolicy RAID0 makes a type's local NVMe disks
                  the node's ephemeral storage.
                enum:
                - RAID0
                type: string
              ipPrefixCount:
                description: ipPrefixCount is how many address prefixes the first
                  network interface has at launch.
                format: int32
                minimum: 0
                type: integer
              kubelet:
                description: |-
                  kubelet changes the kubelet's settings, and with them the room predicted for pods. It wins over userData,
                  key by key. A Custom image is not given these settings: they must describe what it does.
                properties:
                  clusterDNS:
                    description: clusterDNS lists the addresses of the pods' name
                      servers.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  cpuCFSQuota:
                    description: cpuCFSQuota says whether CPU limits are enforced.
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      type: string
                    description: evictionHard gives, by signal such as memory.available,
                      the level at which pods are evicted at once.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: use the signals memory.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree and
                        pid.available
                      rule: self.all(k, k in ['memory.available', 'nodefs.available',
                        'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree',
                        'pid.available'])
                  evictionMaxPodGracePeriod:
                    description: evictionMaxPodGracePeriod caps, in seconds, the time
                      that a pod gets to stop in a soft eviction.
                    format: int32
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      type: string
                    description: evictionSoft gives the levels at which pods are evicted
                      after evictionSoftGracePeriod.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: use the signals memory.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree and
                        pid.available
                      rule: self.all(k, k in ['memory.available', 'nodefs.available',
                        'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree',
                        'pid.available'])
                  evictionSoftGracePeriod:
                    additionalProperties:
                      type: string
                    description: evictionSoftGracePeriod gives, by signal, how long
                      a soft level must be passed.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: use the signals memory.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available, imagefs.inodesFree and
                        pid.available
                      rule: self.all(k, k in ['memory.available', 'nodefs.available',
                        'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree',
                        'pid.available'])
                  imageGCHighThresholdPercent:
                    description: imageGCHighThresholdPercent is the disk use at which
                      unused images are deleted.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  imageGCLowThresholdPercent:
                    description: imageGCLowThresholdPercent is the disk use at which
                      deleting them stops.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      type: string
                    description: kubeReserved is kept from pods for the kubelet and
                      the runtime, by resource.
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: use the keys cpu, memory, ephemeral-storage and pid
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage',
                        'pid'])
                  maxPods:
                    description: maxPods replaces the pod count that follows from
                      the type's network interfaces.
                    format: int32
                    minimum: 1
                    type: integer
                  podsPerCore:
                    description: podsPerCore caps the pod count at this many for each
                      vCPU.
                    format: int32
                    minimum: 0
                    type: integer
                  systemReserved:
                    additionalProperties:
                      type: string
                    description: systemReserved is kept from pods for the operating
                      system, by resource.
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: use the keys cpu, memory, ephemeral-storage and pid
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage',
                        'pid'])
                type: object
                x-kubernetes-validations:
                - message: imageGCHighThresholdPercent must be above imageGCLowThresholdPercent
                  rule: '!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent)
                    || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent'
                - message: give each signal of evictionSoft a period in evictionSoftGracePeriod
                  rule: '!has(self.evictionSoft) || self.evictionSoft.all(s, has(self.evictionSoftGracePeriod)
                    && s in self.evictionSoftGracePeriod)'
              metadataOptions:
                description: metadataOptions configure the instance metadata service.
                  When omitted, IMDSv2 with a hop limit of 1.
                properties:
                  httpEndpoint:
                    description: httpEndpoint is enabled when omitted.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpProtocolIPv6:
                    description: httpProtocolIPv6 is disabled when omitted.
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpPutResponseHopLimit:
                    description: httpPutResponseHopLimit is 1 when omitted, which
                      shuts out pods without host networking.
                    format: int32
                    maximum: 64
                    minimum: 1
                    type: integer
                  httpTokens:
                    description: httpTokens is required when omitted.
                    enum:
                    - required
                    - optional
                    type: string
                type: object
              networkInterfaces:
                description: |-
                  networkInterfaces replace the one interface that a node starts with. Types that
                  cannot have them all are not offered. Each efa-only is one vpc.amazonaws.com/efa.
                items:
                  description: NetworkInterface is one that a node has from its launch.
                  properties:
                    deviceIndex:
                      description: deviceIndex tells apart the interfaces of one card.
                      format: int32
                      minimum: 0
                      type: integer
                    interfaceType:
                      description: |-
                        interfaceType is interface for ordinary IP traffic, or efa-only for an
                        Elastic Fabric Adapter that takes no address.
                      enum:
                      - interface
                      - efa-only
                      maxLength: 16
                      type: string
                    networkCardIndex:
                      description: networkCardIndex counts the type's network cards
                        from 0.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - deviceIndex
                  - interfaceType
                  - networkCardIndex
                  type: object
                maxItems: 150
                type: array
                x-kubernetes-list-map-keys:
                - networkCardIndex
                - deviceIndex
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: 'list the primary interface too: networkCardIndex 0, deviceIndex
                    0, interfaceType interface'
                  rule: size(self) == 0 || self.exists(n, n.networkCardIndex == 0
                    && n.deviceIndex == 0 && n.interfaceType == 'interface')
                - message: 'a network card takes one efa-only interface: give the
                    others another networkCardIndex'
                  rule: self.all(n, n.interfaceType != 'efa-only' || self.exists_one(m,
                    m.networkCardIndex == n.networkCardIndex && m.interfaceType ==
                    'efa-only'))
              overlays:
                description: overlays correct the prices and resources of instance
                  types, for every pool of the class.
                items:
                  description: |-
                    Overlay corrects the price or the resources of some instance types. Its
                    fields are those of Karpenter's NodeOverlay. Changing one drifts no node.
                  properties:
                    capacity:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        capacity is what nodes of the selected types have because of their user
                        data or a device plugin. It wins over extraResources and over the type's own devices.
                      type: object
                      x-kubernetes-validations:
                      - message: 'only huge pages and extended resources can be set:
                          change the others under spec.kubelet'
                        rule: '[''cpu'', ''memory'', ''ephemeral-storage'', ''pods''].all(k,
                          !(k in self))'
                    name:
                      description: name tells the overlay apart, and is shown beside
                        the prices that it sets.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    price:
                      description: price replaces AWS's price, in dollars per hour.
                      maxLength: 20
                      pattern: ^[0-9]{1,6}([.][0-9]+)?$
                      type: string
                    priceAdjustment:
                      description: |-
                        priceAdjustment shifts AWS's price by dollars per hour, such as "+0.05", or
                        by a share of it, such as "-28%". No price falls below 0.
                      maxLength: 20
                      type: string
                      x-kubernetes-validations:
                      - message: write a sign and then dollars per hour or a percentage,
                          such as "+0.05" or "-28%", and at most -100%
                        rule: self.matches('^[+-]([0-9]{1,4}|[0-9]{0,4}[.][0-9]+)%?$')
                          && (!self.matches('^-[0-9]{3}.*%$') || self == '-100%')
                    requirements:
                      description: |-
                        requirements select by the labels of the instance type, the zone and the
                        capacity type. When omitted, everything is selected. A capacity reservation
                        is selected only by the operator In on the capacity type or the reservation's id.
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
                        - message: 'minValues is more than the number of values: lower
                            it or add values'
                          rule: '!has(self.minValues) || self.operator != ''In'' ||
                            !has(self.values) || size(self.values) >= self.minValues'
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                      x-kubernetes-validations:
                      - message: 'an overlay holds for every pool of its class, so
                          it selects by instance type, zone or capacity type: for
                          one pool or a label of your own, give that pool a class
                          of its own'
                        rule: self.all(r, r.key.startsWith('karpenter.k8s.aws/instance-')
                          || r.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch',
                          'kubernetes.io/os', 'topology.kubernetes.io/region', 'topology.kubernetes.io/zone',
                          'topology.k8s.aws/zone-id', 'karpenter.sh/capacity-type',
                          'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type'])
                      - message: 'minValues belongs to a NodePool: remove it'
                        rule: self.all(r, !has(r.minValues))
                    weight:
                      description: |-
                        weight decides between overlays that set the same price or resource: the
                        highest wins, and among equals the last by name. They never add up.
                      format: int32
                      maximum: 10000
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set price or priceAdjustment, not both
                    rule: '!(has(self.price) && has(self.priceAdjustment))'
                  - message: set price, priceAdjustment or capacity
                    rule: has(self.price) || has(self.priceAdjustment) || (has(self.capacity)
                      && size(self.capacity) > 0)
                  - message: 'a type has the same capacity however it is bought: select
                      it by labels of the instance type alone, and put the price in
                      another overlay'
                    rule: '!has(self.capacity) || !has(self.requirements) || self.requirements.all(r,
                      r.key.startsWith(''karpenter.k8s.aws/instance-'') || r.key in
                      [''node.kubernetes.io/instance-type'', ''kubernetes.io/arch'',
                      ''kubernetes.io/os'', ''topology.kubernetes.io/region''])'
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              placementGroupSelector:
                description: |-
                  placementGroupSelector names the placement group that every node is launched in. In a cluster group the first
                  launch fixes the zone. A spread group holds seven instances in a zone, and once it is full its nodes cannot be
                  replaced. In a partition group EC2 chooses the partition, unless the pool requires
                  karpenter.k8s.aws/placement-group-partition to be In some numbers. Only then do nodes get that label.
                properties:
                  id:
                    description: id also finds a group that another account shares.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write an id such as pg-0123456789abcdef0
                      rule: self.matches('^pg-[0-9a-z]+$')
                  name:
                    description: name is the group's, in this account.
                    maxLength: 255
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set either name or id
                  rule: has(self.name) != has(self.id)
              podNetwork:
                description: podNetwork describes the cluster's network plugin, which
                  decides how many pods a node holds.
                properties:
                  mode:
                    description: |-
                      mode is SecondaryIPs (the VPC CNI's default, and ours), PrefixDelegation,
                      or Overlay for plugins such as Cilium that use no VPC address per pod.
                    enum:
                    - SecondaryIPs
                    - PrefixDelegation
                    - Overlay
                    type: string
                  podENI:
                    description: podENI says that security groups for pods are on,
                      so that nodes offer vpc.amazonaws.com/pod-eni.
                    type: boolean
                  reservedENIs:
                    description: 'reservedENIs is how many network interfaces carry
                      no pods: 1 with custom networking.'
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              role:
                description: role is the nodes' IAM role. Mortise makes an instance
                  profile for it.
                maxLength: 576
                type: string
                x-kubernetes-validations:
                - message: give the role's name, not its ARN
                  rule: self != '' && !self.startsWith('arn:')
              securityGroupSelectorTerms:
                description: securityGroupSelectorTerms select the security groups
                  of every node.
                items:
                  description: SecurityGroupSelectorTerm selects security groups by
                    tags, id or name.
                  properties:
                    id:
                      description: id names one group.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write an id such as sg-0123456789abcdef0
                        rule: self.matches('^sg-[0-9a-z]+$')
                    name:
                      description: name is the group's name, not its Name tag.
                      minLength: 1
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: tags must all be present. The value * matches any
                        value.
                      maxProperties: 20
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set either id, or tags or name
                    rule: has(self.id) != (has(self.name) || (has(self.tags) && size(self.tags)
                      > 0))
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              subnetSelectorTerms:
                description: subnetSelectorTerms select the subnets, and so the zones,
                  that nodes may be in.
                items:
                  description: SubnetSelectorTerm selects subnets by tags or by id.
                  properties:
                    id:
                      description: id names one subnet.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: write an id such as subnet-0123456789abcdef0
                        rule: self.matches('^subnet-[0-9a-z]+$')
                    tags:
                      additionalProperties:
                        type: string
                      description: tags must all be present. The value * matches any
                        value.
                      maxProperties: 20
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set either tags or id
                    rule: has(self.id) != (has(self.tags) && size(self.tags) > 0)
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              tags:
                additionalProperties:
                  type: string
                description: |-
                  tags are put on instances, volumes, network interfaces and launch templates. Every instance also gets
                  kubernetes.io/cluster/CLUSTER=owned, mortise.dev/cluster, mortise.dev/nodepool, mortise.dev/ec2nodeclass and
                  mortise.dev/launch, which is the launch call's client token. Its Name is CLUSTER/POOL unless you set one.
                maxProperties: 44
                type: object
                x-kubernetes-validations:
                - message: 'tags that begin with aws:, mortise.dev/ or kubernetes.io/cluster/
                    are set by AWS or Mortise: remove them'
                  rule: self.all(k, k != '' && !k.startsWith('aws:') && !k.startsWith('mortise.dev/')
                    && !k.startsWith('kubernetes.io/cluster/'))
                - message: 'Karpenter terminates instances that carry its ownership
                    tags: remove them'
                  rule: '!(''karpenter.sh/nodepool'' in self) && !(''karpenter.sh/nodeclaim''
                    in self) && !(''karpenter.sh/provisioner-name'' in self) && !(''karpenter.sh/managed-by''
                    in self) && !(''karpenter.k8s.aws/ec2nodeclass'' in self)'
              userData:
                description: |-
                  userData is a script, a cloud-config, a NodeConfig or a MIME archive of them for AL2023, and TOML for
                  Bottlerocket. Mortise adds the cluster's address, the labels and the taints. Kubelet settings in it hold and
                  count in a node's predicted size, unless kubelet sets them too. A Custom image gets the text untouched.
                type: string
            required:
            - amiSelectorTerms
            - securityGroupSelectorTerms
            - subnetSelectorTerms
            type: object
            x-kubernetes-validations:
            - message: set role or instanceProfile, not both
              rule: '!(has(self.role) && has(self.instanceProfile))'
            - message: set amiFamily to AL2023, Bottlerocket or Custom, or select
                the image by an alias such as al2023@latest
              rule: has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))
            - message: 'amiFamily and the alias name different families: remove amiFamily'
              rule: '!has(self.amiFamily) || self.amiFamily == ''Custom'' || self.amiSelectorTerms.all(t,
                !has(t.alias) || t.alias.startsWith(''bottlerocket@'') == (self.amiFamily
                == ''Bottlerocket''))'
            - fieldPath: .allEFAInterfaces
              message: set allEFAInterfaces or networkInterfaces, not both
              rule: '!has(self.allEFAInterfaces) || !self.allEFAInterfaces || !has(self.networkInterfaces)
                || size(self.networkInterfaces) == 0'
            - fieldPath: .associatePublicIPAddress
              message: 'EC2 gives no public address to an instance with several addressed
                interfaces: remove this, or list one interface and any number of efa-only
                in networkInterfaces'
              rule: '!has(self.associatePublicIPAddress) || !self.associatePublicIPAddress
                || ((!has(self.allEFAInterfaces) || !self.allEFAInterfaces) && (!has(self.networkInterfaces)
                || self.networkInterfaces.filter(n, n.interfaceType == ''interface'').size()
                <= 1))'
            - fieldPath: .connectionTracking
              message: 'connectionTracking is not supported: remove it'
              rule: '!has(self.connectionTracking)'
            - fieldPath: .cpuOptions
              message: 'cpuOptions is not supported: remove it'
              rule: '!has(self.cpuOptions)'
            - fieldPath: .context
              message: 'context is not supported: remove it'
              rule: '!has(self.context)'
          status:
            default:
              observedGeneration: -1
            description: EC2NodeClassStatus is written by the launcher.
            properties:
              amis:
                description: amis are the images that new nodes get.
                items:
                  description: AMI is an image that a class selects.
                  properties:
                    architecture:
                      description: architecture is amd64 or arm64.
                      type: string
                    id:
                      type: string
                    name:
                      type: string
                    variant:
                      description: variant is standard, nvidia or neuron for an image
                        that an alias found.
                      type: string
                  required:
                  - architecture
                  - id
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              avoidedZones:
                description: |-
                  avoidedZones are those in which nothing is launched for now. While there
                  are any, no node of the class is disrupted voluntarily.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              capacityReservations:
                description: capacityReservations are the active ones that the selector
                  terms find, and the capacity blocks that are to come.
                items:
                  description: CapacityReservation is an on-demand capacity reservation
                    or a capacity block that a class selects.
                  properties:
                    id:
                      type: string
                    instanceType:
                      type: string
                    reclaimTime:
                      description: |-
                        reclaimTime is when EC2 begins to terminate a capacity block's instances: 30 minutes before its end, or 60
                        for UltraServers.
                      format: date-time
                      type: string
                    startTime:
                      description: startTime is when a capacity block begins.
                      format: date-time
                      type: string
                    zone:
                      type: string
                  required:
                  - id
                  - instanceType
                  - zone
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              catalog:
                description: catalog says what the published CatalogSlices cover.
                properties:
                  nodePools:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: nodePools gives the generation of each NodePool whose
                      types are published.
                    type: object
                  slices:
                    description: slices counts the class's CatalogSlices.
                    format: int32
                    type: integer
                required:
                - slices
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
              instanceProfile:
                description: instanceProfile is the one that new nodes get.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that the conditions
                  describe.
                format: int64
                type: integer
              placementGroup:
                description: placementGroup is the one that the selector finds.
                properties:
                  id:
                    type: string
                  name:
                    type: string
                  partitions:
                    description: partitions is how many a partition group has in each
                      zone.
                    format: int32
                    type: integer
                  strategy:
                    description: PlacementStrategy is how EC2 places a group's instances.
                    type: string
                  zone:
                    description: zone is that of a cluster group, for as long as it
                      holds an instance.
                    type: string
                required:
                - id
                - name
                - strategy
                type: object
              securityGroups:
                description: securityGroups are those that the selector terms find.
                items:
                  description: SecurityGroup is a security group that a class selects.
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                  required:
                  - id
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              subnets:
                description: subnets are those that the selector terms find.
                items:
                  description: Subnet is a subnet that a class selects.
                  properties:
                    id:
                      type: string
                    zone:
                      type: string
                    zoneID:
                      type: string
                  required:
                  - id
                  - zone
                  - zoneID
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
      status: {}

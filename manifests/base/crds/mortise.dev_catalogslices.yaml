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

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: commitments.mortise.dev
spec:
  group: mortise.dev
  names:
    categories:
    - mortise
    kind: Commitment
    listKind: CommitmentList
    plural: commitments
    shortNames:
    - mcommit
    singular: commitment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hourlyListCost
      name: USD/h
      type: string
    - jsonPath: .status.usedHourlyListCost
      name: Used
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.expires
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Commitment is on-demand usage that is paid for already, by a
          Savings Plan or Reserved Instances.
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
            description: CommitmentSpec is written by the user.
            properties:
              expires:
                description: expires is when the commitment ends, such as "2028-03-01T00:00:00Z".
                  When omitted, it does not.
                format: date-time
                type: string
              hourlyListCost:
                description: |-
                  hourlyListCost is how much usage is covered, in dollars per hour at on-demand list prices. It is not what the
                  commitment costs: twenty reserved m6i.xlarge, listed at 0.192 each, are "3.84" whatever was paid for them.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
                x-kubernetes-validations:
                - message: write dollars per hour above 0 as a quoted decimal, such
                    as "3.84"
                  rule: self.matches('[1-9]')
              requirements:
                description: |-
                  requirements select the instances that are covered, by the labels of the instance type and the zone. When
                  omitted, any on-demand instance is. Spot instances and capacity reservations never are.
                items:
                  description: Requirement is a condition on one node label.
                  properties:
                    key:
                      description: key is a node label, such as karpenter.k8s.aws/instance-family.
                      maxLength: 316
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: 'a node''s hostname cannot be chosen: remove this
                          requirement'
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
                      description: values are what the operator compares the label
                        with.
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
                  - message: 'the operators Exists and DoesNotExist take no values:
                      remove them, or use In or NotIn'
                    rule: '!(self.operator in [''Exists'', ''DoesNotExist'']) || !has(self.values)
                      || size(self.values) == 0'
                  - message: the operators Gt, Lt, Gte and Lte take one whole number
                      in quotes, such as ["4"]
                    rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte''])
                      || (has(self.values) && size(self.values) == 1 && self.values[0].matches(''^[0-9]{1,18}$''))'
                  - message: 'minValues is more than the number of values: lower it
                      or add values'
                    rule: '!has(self.minValues) || self.operator != ''In'' || !has(self.values)
                      || size(self.values) >= self.minValues'
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'a commitment covers on-demand instances of every pool:
                    select by labels of the instance type or the zone'
                  rule: self.all(r, r.key.startsWith('karpenter.k8s.aws/instance-')
                    || r.key in ['node.kubernetes.io/instance-type', 'kubernetes.io/arch',
                    'kubernetes.io/os', 'topology.kubernetes.io/region', 'topology.kubernetes.io/zone',
                    'topology.k8s.aws/zone-id'])
                - message: 'minValues belongs to a NodePool: remove it'
                  rule: self.all(r, !has(r.minValues))
            required:
            - hourlyListCost
            type: object
          status:
            description: CommitmentStatus is written by the scheduler.
            properties:
              observedGeneration:
                description: observedGeneration is the generation of the spec that
                  the status is about.
                format: int64
                type: integer
              state:
                description: state says in a word how much is used.
                enum:
                - Used
                - PartlyUsed
                - Unused
                - Expired
                type: string
              usedHourlyListCost:
                description: usedHourlyListCost is the part of hourlyListCost that
                  the cluster's nodes use.
                maxLength: 20
                pattern: ^[0-9]{1,6}([.][0-9]+)?$
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

# A commitment, a pool that buys by speed, and a slice with scores and interruptions.
apiVersion: mortise.dev/v1alpha1
kind: Commitment
metadata: {name: m6i-until-2028}
spec:
  requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}]
  hourlyListCost: "3.84"
  expires: "2028-03-01T00:00:00Z"
status: {observedGeneration: 1, usedHourlyListCost: "1.92", state: PartlyUsed}
---
apiVersion: mortise.dev/v1alpha1
kind: NodePool
metadata: {name: committed}
spec:
  template:
    spec:
      nodeClassRef: {group: mortise.dev, kind: EC2NodeClass, name: overlaid}
      expireAfter: 720h
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s, budgets: [{nodes: 10%}]}
  cpuSpeed: PerDollar
status: {observedGeneration: 1, nodes: 1, hourlyCost: "0.192"}
---
apiVersion: mortise.dev/v1alpha1
kind: CatalogSlice
metadata: {name: overlaid.m6i}
spec:
  nodeClass: overlaid
  family: m6i
  instanceTypes:
  - name: m6i.xlarge
    labels: {node.kubernetes.io/instance-type: m6i.xlarge}
    capacity: {cpu: "4"}
    allocatable: {cpu: 3920m}
    cpuScore: 16700
    offerings: [{zone: us-east-1a, capacityType: spot, price: "0.07", interruptionRate: 12, available: true}]
  spotHistory: [{instanceType: m6i.xlarge, zone: us-east-1a, interruptions: 2, instanceHours: 9000, since: "2026-12-01T10:00:00Z"}]

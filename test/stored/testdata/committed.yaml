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
status: {observedGeneration: 1, nodes: 1, hourlyCost: "2.799"}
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
---
apiVersion: mortise.dev/v1alpha1
kind: NodeClaim
metadata: {name: committed-k2m9q}
spec:
  nodePool: committed
  nodeClass: overlaid
  offerings: [{instanceType: c5n.18xlarge, zone: us-east-1a, capacityType: on-demand, price: "2.799"}]
  labels: {mortise.dev/nodepool: committed, karpenter.sh/nodepool: committed, karpenter.k8s.aws/placement-group-id: pg-02}
status:
  instanceID: i-00000000000000044
  instanceType: c5n.18xlarge
  zone: us-east-1a
  capacityType: on-demand
  imageID: ami-01
  subnetID: subnet-01
  placementGroupID: pg-02
  nodeName: ip-10-0-0-44.ec2.internal
  classDigests: {amiFamily: "edbefef0a0fe", instanceProfile: "45978ecb2996", securityGroups: "66d3dac90b59", networkInterfaces: "5cbe6ffaa1ac"}
  price: "2.799"
  overlay: savings-plan
  listPrice: "3.888"
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-0-44.ec2.internal
  finalizers: [mortise.dev/termination]
  labels:
    mortise.dev/managed: "true"
    mortise.dev/nodeclaim: committed-k2m9q
    mortise.dev/nodepool: committed
    mortise.dev/ec2nodeclass: overlaid
    karpenter.sh/nodepool: committed
    karpenter.sh/capacity-type: on-demand
    karpenter.k8s.aws/instance-family: c5n
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: c5n.18xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: "aws:///us-east-1a/i-00000000000000044"}

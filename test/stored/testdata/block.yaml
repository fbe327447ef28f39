# A class that selects a capacity block, with its catalog, a pool, a node in the block and a launch into it.
apiVersion: mortise.dev/v1alpha1
kind: EC2NodeClass
metadata: {name: block}
spec:
  devices:
  - driver: fpga.example.com
    requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [f2]}]
    count: 2
    attributes: {model: {string: large}}
    capacity: {memory: {value: 16Gi}}
    allowMultipleAllocations: true
  - {driver: gpu.nvidia.com, count: 0}
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-01}]
  securityGroupSelectorTerms: [{id: sg-01}]
  capacityReservationSelectorTerms: [{id: cr-02}]
status:
  subnets: [{id: subnet-01, zone: us-east-1a, zoneID: use1-az1}]
  securityGroups: [{id: sg-01, name: nodes}]
  amis: [{id: ami-03, name: nodes-nvidia, architecture: amd64, variant: nvidia}]
  capacityReservations:
  - {id: cr-02, instanceType: p5.48xlarge, zone: us-east-1a, startTime: "2026-11-30T11:30:00Z", reclaimTime: "2126-12-07T11:00:00Z"}
---
apiVersion: mortise.dev/v1alpha1
kind: CatalogSlice
metadata: {name: block.p5}
spec:
  nodeClass: block
  family: p5
  instanceTypes:
  - name: p5.48xlarge
    labels: {node.kubernetes.io/instance-type: p5.48xlarge, kubernetes.io/arch: amd64}
    capacity: {cpu: "192", nvidia.com/gpu: "8"}
    allocatable: {cpu: "191", nvidia.com/gpu: "8"}
    offerings:
    - {zone: us-east-1a, capacityType: reserved, price: "0", available: true, reservationID: cr-02, reservedCount: 2, reclaimTime: "2126-12-07T11:00:00Z"}
---
apiVersion: mortise.dev/v1alpha1
kind: NodeClaim
metadata: {name: block-h3v7c}
spec:
  nodePool: block
  nodeClass: block
  offerings: [{instanceType: p5.48xlarge, zone: us-east-1a, capacityType: reserved, price: "0", reservationID: cr-02}]
status:
  instanceID: i-00000000000000031
  instanceType: p5.48xlarge
  zone: us-east-1a
  capacityType: reserved
  reservationID: cr-02
  reclaimTime: "2126-12-07T11:00:00Z"
  imageID: ami-03
  subnetID: subnet-01
  classDigests: {amiFamily: "edbefef0a0fe", securityGroups: "66d3dac90b59"}
  launch:
    token: 7KQ2XG7MZP4HT3WB5RKD2NVY7C
    time: "2026-12-01T10:00:00Z"
    nodeClaims: [block-h3v7c]
    capacityType: reserved
    options:
    - {launchTemplate: mortise-shop-02, instanceType: p5.48xlarge, zone: us-east-1a, zoneID: use1-az1, subnetID: subnet-01, imageID: ami-03, reservationID: cr-02, reclaimTime: "2126-12-07T11:00:00Z"}
    tags: {mortise.dev/cluster: shop, mortise.dev/nodepool: block}
    classDigests: {amiFamily: "edbefef0a0fe", securityGroups: "66d3dac90b59"}
---
apiVersion: mortise.dev/v1alpha1
kind: NodePool
metadata: {name: block}
spec:
  template:
    spec:
      nodeClassRef: {group: mortise.dev, kind: EC2NodeClass, name: block}
      requirements: [{key: karpenter.k8s.aws/capacity-reservation-type, operator: In, values: [capacity-block]}]
      expireAfter: 720h
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s, budgets: [{nodes: 10%}]}
status: {observedGeneration: 1, nodes: 1, hourlyCost: "0"}
---
apiVersion: v1
kind: Node
metadata:
  name: ip-10-0-0-31.ec2.internal
  labels: {mortise.dev/nodeclaim: block-h3v7c, karpenter.k8s.aws/capacity-reservation-type: capacity-block}

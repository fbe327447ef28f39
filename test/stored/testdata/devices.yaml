# A class that declares devices, and a catalog that has learned some.
apiVersion: mortise.dev/v1alpha1
kind: EC2NodeClass
metadata: {name: devices}
spec:
  amiSelectorTerms: [{alias: al2023@v20260101}]
  subnetSelectorTerms: [{id: subnet-01}]
  securityGroupSelectorTerms: [{id: sg-01}]
  instanceProfile: nodes
  devices:
  - driver: fpga.example.com
    requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [f2]}]
    count: 2
    attributes: {model: {string: large}}
    capacity: {memory: {value: 16Gi}}
    allowMultipleAllocations: true
  - {driver: gpu.nvidia.com, count: 0}
---
apiVersion: mortise.dev/v1alpha1
kind: CatalogSlice
metadata: {name: devices.g5}
spec:
  nodeClass: devices
  family: g5
  instanceTypes:
  - name: g5.xlarge
    labels: {node.kubernetes.io/instance-type: g5.xlarge}
    capacity: {cpu: "4"}
    allocatable: {cpu: 3920m}
    devices: [{driver: gpu.nvidia.com, count: 1, learned: true, attributes: {type: {string: gpu}}, capacity: {memory: {value: 23028Mi}}}]
    offerings: [{zone: us-east-1a, capacityType: on-demand, price: "1.006", available: true}]

# A catalog that has learned some devices.
apiVersion: mortise.dev/v1alpha1
kind: CatalogSlice
metadata: {name: block.g5}
spec:
  nodeClass: block
  family: g5
  instanceTypes:
  - name: g5.xlarge
    labels: {node.kubernetes.io/instance-type: g5.xlarge}
    capacity: {cpu: "4"}
    allocatable: {cpu: 3920m}
    devices: [{driver: gpu.nvidia.com, count: 1, learned: true, attributes: {type: {string: gpu}}, capacity: {memory: {value: 23028Mi}}}]
    offerings: [{zone: us-east-1a, capacityType: on-demand, price: "1.006", available: true}]

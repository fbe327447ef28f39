# A claim that records which certificate authorities its node trusts.
apiVersion: mortise.dev/v1alpha1
kind: NodeClaim
metadata: {name: plain-t5r8w}
spec:
  nodePool: plain
  nodeClass: plain
  offerings: [{instanceType: m5.large, zone: us-east-1a, capacityType: on-demand, price: "0.096"}]
status:
  certificateAuthorities: ["5d0c1f7be3a4"]
  launch:
    token: TRUSTING
    time: "2026-12-01T10:00:00Z"
    nodeClaims: [plain-t5r8w]
    capacityType: on-demand
    options: [{launchTemplate: mortise-a-b, instanceType: m5.large, zone: us-east-1a, zoneID: use1-az1, subnetID: subnet-01, imageID: ami-01}]
    tags: {mortise.dev/cluster: shop}
    classDigests: {amiFamily: "edbefef0a0fe"}
    certificateAuthorities: ["5d0c1f7be3a4"]

# A claim whose move has begun to see its pods off.
apiVersion: mortise.dev/v1alpha1
kind: NodeClaim
metadata: {name: departing-x7k2p}
spec:
  nodePool: departing
  nodeClass: departing
  offerings: [{instanceType: m5.large, zone: us-east-1a, capacityType: on-demand, price: "0.096"}]
  move:
    reason: Drifted
    nodeClaims: [departing-x7k2p]
    evictedFirst: [shop/web]
    usesDueNodes: true
    startTime: "2026-12-01T10:00:00Z"
    departureTime: "2026-12-01T10:01:00Z"

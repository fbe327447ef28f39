# Outside kube-system, a service account shares the API server's lowest priority with every other workload.
# These give both programs the priorities of kube-scheduler. Their precedences put them after Kubernetes' own schemas
# for those levels, and before the one for service accounts.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: mortise-leader-election
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: mortise-scheduler, namespace: mortise-system}}
    - {kind: ServiceAccount, serviceAccount: {name: mortise-launcher, namespace: mortise-system}}
    resourceRules:
    - {verbs: [create, get, update], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: mortise
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: workload-high}
  # Each program is one flow, so in a surge it takes no more than its share from the controllers at this level.
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: mortise-scheduler, namespace: mortise-system}}
    - {kind: ServiceAccount, serviceAccount: {name: mortise-launcher, namespace: mortise-system}}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}

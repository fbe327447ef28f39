apiVersion: v1
kind: ServiceAccount
metadata:
  name: mortise-scheduler
  namespace: mortise-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mortise-scheduler
rules:
# What any kube-scheduler reads.
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
# Binding pods, their volumes and their devices; preempting; saying why not.
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, delete]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [update]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [create, delete, get, update]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/binding, resourceclaims/status]
  verbs: [patch, update]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# Authenticating those who read the metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# Sizing pods that do not exist yet.
- apiGroups: [""]
  resources: [limitranges, resourcequotas]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
# Headroom, requests, gangs, and the wait before preempting.
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers, provisioningrequests]
  verbs: [list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status, provisioningrequests/status]
  verbs: [patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
# Buying nodes and giving them back.
- apiGroups: [mortise.dev]
  resources: [catalogslices, commitments, ec2nodeclasses, nodeclaims, nodepools]
  verbs: [list, watch]
- apiGroups: [mortise.dev]
  resources: [nodeclaims]
  verbs: [create, delete, get, patch]
- apiGroups: [mortise.dev]
  resources: [nodepools]
  verbs: [patch]
- apiGroups: [mortise.dev]
  resources: [commitments/status, nodeclaims/status, nodepools/status]
  verbs: [update]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mortise-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mortise-scheduler}
subjects:
- {kind: ServiceAccount, name: mortise-scheduler, namespace: mortise-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mortise-scheduler
  namespace: mortise-system
rules:
# Leader election. A create cannot be confined to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [mortise-scheduler]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mortise-scheduler
  namespace: mortise-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mortise-scheduler}
subjects:
- {kind: ServiceAccount, name: mortise-scheduler, namespace: mortise-system}

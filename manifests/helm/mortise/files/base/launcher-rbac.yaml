apiVersion: v1
kind: ServiceAccount
metadata:
  name: mortise-launcher
  namespace: mortise-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mortise-launcher
rules:
# Publishing the catalog.
- apiGroups: [mortise.dev]
  resources: [nodepools]
  verbs: [list, watch]
- apiGroups: [mortise.dev]
  resources: [ec2nodeclasses]
  verbs: [list, patch, watch]
- apiGroups: [mortise.dev]
  resources: [catalogslices]
  verbs: [create, delete, get, list, update, watch]
- apiGroups: [mortise.dev]
  resources: [ec2nodeclasses/status, nodeclaims/status]
  verbs: [update]
# Launching and opening nodes. The sweep creates a claim to adopt a working node.
- apiGroups: [mortise.dev]
  resources: [nodeclaims]
  verbs: [create, delete, get, list, patch, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [delete, get, list, patch, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csinodes, volumeattachments]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Reporting EC2's status checks.
- apiGroups: [""]
  resources: [nodes/status]
  verbs: [patch]
# Draining them.
- apiGroups: [""]
  resources: [pods]
  verbs: [delete, list, watch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes, replicationcontrollers]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
# Telling a deleted claim from a deleted definition, which must drain nothing.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [nodeclaims.mortise.dev]
  verbs: [get]
# Keeping a finalizer on the guard against uninstalling.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [mortise-uninstall-classes]
  verbs: [list, patch, watch]
# Authenticating those who read the metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mortise-launcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mortise-launcher}
subjects:
- {kind: ServiceAccount, name: mortise-launcher, namespace: mortise-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mortise-launcher
  namespace: mortise-system
rules:
# Leader election. A create cannot be confined to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [mortise-launcher]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mortise-launcher
  namespace: mortise-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mortise-launcher}
subjects:
- {kind: ServiceAccount, name: mortise-launcher, namespace: mortise-system}

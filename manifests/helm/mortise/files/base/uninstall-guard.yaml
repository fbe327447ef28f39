# Without its programs nothing terminates Mortise's instances or lifts its
# finalizers, so they cannot be deleted while a NodePool or EC2NodeClass exists.
# A class stays until its last node is gone. A policy has one kind of parameter, hence two.
# While a class exists, the launcher keeps a finalizer on the second and its binding, so deleting them does not lift it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-uninstall-pools
  # Flux and Argo CD retry a refused deletion, so they must leave the guard in place.
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Delete=false
spec:
  # The kind itself goes in the course of an uninstallation.
  failurePolicy: Ignore
  paramKind: {apiVersion: mortise.dev/v1alpha1, kind: NodePool}
  matchConstraints:
    objectSelector:
      matchLabels: {app.kubernetes.io/part-of: mortise}
    resourceRules:
    - operations: [DELETE]
      apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [customresourcedefinitions]
    - operations: [DELETE]
      apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: [v1]
      resources: [namespaces, serviceaccounts, deployments, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [mortise-system, mortise-scheduler, mortise-launcher]
  validations:
  - expression: "false"
    reason: Forbidden
    messageExpression: >-
      "NodePool " + params.metadata.name + " still exists, so Mortise may have instances. Apply the installation again, " +
      "delete the NodePools and then the EC2NodeClasses, and uninstall once they are gone"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-uninstall-pools
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Delete=false
spec:
  policyName: mortise-uninstall-pools
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-uninstall-classes
  # The API server drops this. Kustomize, which takes the kind to be namespaced, needs it to find the ConfigMaps below.
  namespace: mortise-system
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Delete=false
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: mortise.dev/v1alpha1, kind: EC2NodeClass}
  matchConstraints:
    resourceRules:
    - operations: [DELETE]
      apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [customresourcedefinitions]
      resourceNames: [catalogslices.mortise.dev, commitments.mortise.dev, ec2nodeclasses.mortise.dev, nodeclaims.mortise.dev, nodepools.mortise.dev]
    - operations: [DELETE]
      apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: [v1]
      resources: [namespaces, serviceaccounts, deployments, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [mortise-system, mortise-scheduler, mortise-launcher]
    # Neither program can start again without its ConfigMap.
    - operations: [DELETE]
      apiGroups: [""]
      apiVersions: [v1]
      resources: [configmaps]
      resourceNames: [mortise-cluster, mortise-scheduler-config]
  matchConditions:
  # The ConfigMap that you supply has no label, and nor has a definition that was applied by itself.
  - name: part-of-mortise
    expression: >-
      oldObject.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') == 'mortise' ||
      oldObject.metadata.?namespace.orValue('') in ['', 'mortise-system']
  validations:
  - expression: "false"
    reason: Forbidden
    messageExpression: >-
      "EC2NodeClass " + params.metadata.name + " still exists, so Mortise may have instances. Apply the installation again, " +
      "delete the NodePools and then the EC2NodeClasses, and uninstall once they are gone"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-uninstall-classes
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Delete=false
spec:
  policyName: mortise-uninstall-classes
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]

# RBAC cannot tell one Node from another, so this keeps both programs to those that carry a mark of Mortise's.
# A node of a custom image may register with none, and a node may lose them. The launcher knows such a node by its
# instance, so it may add a mark to an EC2 node that shows no other owner.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mortise-own-nodes
spec:
  # The defaults are written out, or applying this in a sandbox, which has it already, would be a conflict.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {operations: [UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], scope: "*"}
  matchConditions:
  - name: by-mortise
    expression: request.userInfo.username.matches('^system:serviceaccount:.*:mortise-(scheduler|launcher)$')
  variables:
  # Whether the Node has a mark before the request, and whether it has one after it.
  - name: isMarked
    expression: >-
      [oldObject, object].map(node, node != null && (
      node.metadata.?labels[?'mortise.dev/managed'].orValue('') == 'true' ||
      node.metadata.?labels[?'mortise.dev/nodeclaim'].hasValue() ||
      'mortise.dev/termination' in node.metadata.?finalizers.orValue([]) ||
      node.?spec.?taints.orValue([]).exists(taint, taint.key in ['mortise.dev/unregistered', 'mortise.dev/leaving'])))
  - name: isInstance
    expression: oldObject.?spec.?providerID.orValue('').matches('^aws:/.*/i-[^/]+$')
  # A custom image's user data may have a node group's label, so that counts only once the node is in service.
  - name: isInNodeGroup
    expression: >-
      oldObject.metadata.?labels[?'eks.amazonaws.com/nodegroup'].hasValue() &&
      oldObject.?status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status != 'False') &&
      !oldObject.?spec.?taints.orValue([]).exists(taint, taint.key == 'karpenter.sh/unregistered')
  - name: hasOtherOwner
    expression: >-
      variables.isInNodeGroup ||
      oldObject.metadata.?labels[?'node-role.kubernetes.io/control-plane'].hasValue() ||
      'karpenter.sh/termination' in oldObject.metadata.?finalizers.orValue([])
  validations:
  - expression: >-
      variables.isMarked[0] ||
      (request.userInfo.username.endsWith(':mortise-launcher') && variables.isMarked[1] && variables.isInstance && !variables.hasOtherOwner)
    reason: Forbidden
    message: Mortise may change or delete only its own Nodes. If it launched this one, label it mortise.dev/managed=true
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mortise-own-nodes
spec:
  policyName: mortise-own-nodes
  validationActions: [Deny]

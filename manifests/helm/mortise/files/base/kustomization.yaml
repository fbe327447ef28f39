apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds/mortise.dev_catalogslices.yaml
- crds/mortise.dev_commitments.yaml
- crds/mortise.dev_ec2nodeclasses.yaml
- crds/mortise.dev_nodeclaims.yaml
- crds/mortise.dev_nodepools.yaml
- namespace.yaml
- scheduler-rbac.yaml
- scheduler.yaml
- launcher-rbac.yaml
- launcher.yaml
- handover-rbac.yaml
- node-guard.yaml
- flow-schemas.yaml
- uninstall-guard.yaml
configurations:
- uninstall-guard-names.yaml
# No ConfigMap may share a lease's name: kustomize would add its hash to the resourceNames of the Roles.
configMapGenerator:
- name: mortise-scheduler-config
  namespace: mortise-system
  files: [scheduler.yaml=scheduler-config.yaml]
labels:
- pairs:
    app.kubernetes.io/part-of: mortise

# Requests for up to 5,000 nodes and 150,000 pods; the base's are for 500 nodes.
# They are extrapolated: see "Limits and sizing" in docs/performance.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: mortise-scheduler}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: "2", memory: 9Gi}}
- target: {kind: Deployment, name: mortise-launcher}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 500m, memory: 2560Mi}}

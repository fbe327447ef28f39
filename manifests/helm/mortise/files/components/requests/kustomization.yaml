# The ProvisioningRequest resource, which Kueue looks for when it starts.
# Leave this out where Cluster Autoscaler has installed it. The base has the scheduler's rights to it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- autoscaling.x-k8s.io_provisioningrequests.yaml

# The EKS cluster's name and region. Both are required.
clusterName: ""
region: ""

image:
  # The REGISTRY and VERSION that you gave to make images. Both are required.
  registry: ""
  tag: ""
  # The names of Secrets in mortise-system.
  pullSecrets: []

# Each is a folder of manifests/components.
components:
  # Sends the new pods of namespaces labelled mortise.dev/scheduling=enabled to Mortise.
  allWorkloads: false
  # Keeps Karpenter from buying nodes for Mortise's pods.
  karpenterFence: false
  # The PodGroup resource. Leave this off where scheduler-plugins or a training operator has installed it.
  gangs: false
  # The CapacityBuffer resource. Leave this off where Cluster Autoscaler or Karpenter has installed it.
  headroom: false
  # The ProvisioningRequest resource, for Kueue. Leave this off where Cluster Autoscaler has installed it.
  requests: false
  # Requests for up to 5,000 nodes, in place of 500.
  largeCluster: false
  # Scraping and alerts for the Prometheus Operator, and a dashboard for Grafana.
  monitoring: false

# What carries out allWorkloads and karpenterFence: kubernetes (1.36 or later), kyverno or gatekeeper.
policyEngine: kubernetes

# Labels for every object, such as the one by which your Prometheus selects PodMonitors and rules.
commonLabels: {}

# The maps and lists below are added to what files/base/scheduler.yaml and launcher.yaml have.
scheduler:
  # A KubeSchedulerConfiguration, without its apiVersion and kind. docs/scheduler.md lists the settings.
  config: {}
  # A whole image reference, for a scheduler with your own plugins.
  image: ""
  # Each replica needs a node of its own that Mortise does not manage.
  replicas: 2
  resources: {}
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  podLabels: {}
  serviceAccountAnnotations: {}

launcher:
  image: ""
  replicas: 2
  resources: {}
  # A flag here overrides the chart's, such as --interruption-queue.
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  podLabels: {}
  # For IRSA, set eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}

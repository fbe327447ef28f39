apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mortise
  namespace: mortise-system
  labels: {app.kubernetes.io/part-of: mortise}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: In, values: [mortise-scheduler, mortise-launcher]}
  podMetricsEndpoints:
  - port: metrics
    scheme: https
    interval: 30s
    # The namespace of an evicted pod would otherwise become exported_namespace.
    honorLabels: true
    tlsConfig: {insecureSkipVerify: true}
    authorization:
      credentials: {name: mortise-metrics-reader, key: token}

image:
  # No image is published. Build deploy/Dockerfile, and name the result here.
  repository: rayprism
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One works, and the others stand by.
replicas: 2

# The namespaces to serve. The operator gets rights over jobs, Pods and Secrets in those alone. Empty means all.
watchNamespaces: []

# More flags and variables for `rayprism operator`, such as --enable-metrics.
args: []
env: []

# volcano, yunikorn, kai-scheduler or scheduler-plugins.
batchScheduler: ""
# Reach Ray through the API server.
useKubernetesProxy: false

# SubmissionModes, as name: spec. For example:
#   same-cluster-retries:
#     mode: K8sJobMode
#     source: {builtin: K8sJobMode}
#     config: {retryOn: SameCluster}
modes: {}

# RBAC rules for any kinds that your modes create, beyond Jobs, ConfigMaps and Services.
extraRules: []
# Let the built-in roles admin, edit and view cover RayJobs and RayClusters. They never cover SubmissionModes.
aggregateRoles: true

# Compiling a Python guest takes about 350 MiB for a moment.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}

# For modes whose source is a file.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  labels: {}

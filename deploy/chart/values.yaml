# A value that is not here is refused. docs/chart-values.md maps those of KubeRay's chart to these.

image:
  # No image is published. Build deploy/Dockerfile, and name the result here.
  repository: rayprism
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
# KubeRay's name for image.pullSecrets.
imagePullSecrets: []

# One works, and the others stand by. The default is 2, or 1 without the Lease.
replicas:
# Without the Lease there can be only one replica.
leaderElectionEnabled: true
# Where the Lease is. The default is the release's namespace.
leaderElectionNamespace: ""

# The namespaces to serve. The operator gets rights over jobs, Pods and Secrets in those alone. Empty means all.
watchNamespaces: []
# KubeRay's name for it.
watchNamespace: []
# Make nothing cluster-scoped, and serve the release's namespace unless others are listed.
# There are then only the built-in modes, no policies and no webhook, since all of those are cluster-scoped.
singleNamespaceInstall: false

serviceAccount:
  create: true
  # The default is the release's name.
  name: ""
# Make the operator's roles and their bindings.
rbacEnable: true
# With singleNamespaceInstall, false leaves out those in the namespaces that are served.
crNamespacedRbacEnable: true
# The kinds that guests look up, and those that they create, for the operator's rights. Each has apiVersion and kind.
# What the entries of `modes` and `policies` list need not be repeated here. For example:
#   - {apiVersion: v1, kind: ConfigMap, namespaces: [platform]}
readableKinds: []
allowedKinds: []
# Any other RBAC rules for the namespaces that are served.
extraRules: []
# Let the built-in roles admin, edit and view cover jobs, clusters and pools. They never cover modes or policies.
aggregateRoles: true

# More flags and variables for `rayprism operator`. These flags win over those that other values set.
args: []
env: []

# volcano, yunikorn, kai-scheduler or scheduler-plugins. {name: volcano} works too.
batchScheduler:
# token, the default, or disabled: whether a new cluster with no auth settings asks for a token.
defaultAuth:
# Reach Ray through the API server.
useKubernetesProxy: false
# Such as {name: RayMultiHostIndexing, enabled: false}.
featureGates: []
jobLogs:
  # Keep the end of a job's log in a ConfigMap when its cluster is deleted.
  configMaps: true
  # An s3://, gs://, az:// or file:// URL for whole logs. Its credentials go in env, or on the service account.
  store: ""
  # How long saving a log may hold its cluster. The default is 60.
  timeoutSeconds:
# What the operator adds to every Ray Pod.
configuration:
  enabled: false
  defaultContainerEnvs: []
  defaultPodAnnotations: {}
  defaultPodLabels: {}
  headSidecarContainers: []
  workerSidecarContainers: []
# Reconciles at once, for each kind of resource. The default is 16.
reconcileConcurrency:
# Requests a second to the API server, and how many may exceed that at once. The default is no limit.
kubeClient:
  qps:
  burst:
logging:
  # json, which is the default, or console.
  stdoutEncoder: ""
  fileEncoder: ""
  # Also log to this file, in an emptyDir of that size.
  baseDir: ""
  fileName: ""
  sizeLimit: ""

# SubmissionModes, as name: spec. For example:
#   same-cluster-retries:
#     mode: K8sJobMode
#     source: {builtin: K8sJobMode}
#     config: {retryOn: SameCluster}
modes: {}
# RayPolicies, as name: spec. For example:
#   gpu-cap:
#     source: {builtin: Limits}
#     config: {maxResources: {nvidia.com/gpu: "16"}}
policies: {}
# The text of cosign public keys. With any, the operator loads only the modules that one of them has signed.
trustedKeys: ""

# Has `kubectl apply` refuse at once what the operator would refuse. While no replica answers, everything goes through.
# It is on unless rbacEnable is false, since roles of your own need more rights for it.
webhook: {}
#  enabled: true

# The compiler of guests may use the memory limit less 256 MiB. A Python guest needs about 400 MiB for a moment.
# On a busy node it gets only the CPU that is requested. A Python guest takes 15 s of CPU: at 250m, half of the 120 s allowed.
resources:
  requests: {cpu: 250m, memory: 64Mi}
  limits: {memory: 1Gi}

# For modes and policies whose source is a file.
extraVolumes: []
extraVolumeMounts: []

# For every object of the release, and the operator's Pods.
labels: {}
podAnnotations: {}
# KubeRay's name for podAnnotations.
annotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
# Each field here replaces that of the defaults, which suit the Pod Security level `restricted`.
podSecurityContext: {}
securityContext: {}
# initialDelaySeconds, periodSeconds, timeoutSeconds and failureThreshold.
livenessProbe: {}
readinessProbe: {}

# The Service for /metrics.
service:
  type: ClusterIP
  port: 8080

metrics:
  # Export KubeRay's kuberay_* metrics too. The rayprism_* ones are always there.
  enabled: false
  serviceMonitor:
    # KubeRay's name for monitoring.serviceMonitor.
    enabled: false
    # The default is Prometheus's.
    interval: ""
    honorLabels: true
    additionalLabels: {}
    # The default is the release's namespace.
    namespace: ""

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  labels: {}

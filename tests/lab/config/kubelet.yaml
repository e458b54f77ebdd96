apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://@STATE@/containerd.sock
# Only the lab's network namespace can reach this kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [@NODE_IP@]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
podLogsDir: @LAB@/kubelet/logs
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# Ray takes four times as long to start under the half-core limits that small manifests have.
cpuCFSQuota: false
# With no cgroup for each Pod, a resize crashes the kubelet, and it attempts one now and then when a Pod is force-deleted.
featureGates: {InPlacePodVerticalScaling: false}
# `kubectl logs` shows only the newest file, and tests compare whole logs.
containerLogMaxSize: 4Gi

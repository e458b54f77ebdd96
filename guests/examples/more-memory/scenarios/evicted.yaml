description: An eviction costs no retry, and no more memory.
workload:
  spec: {submissionMode: HTTPMode, backoffLimit: 0}
steps:
  - clusterReady
  - driverStarts
  - evictPod: {group: workers}
  - driverFails
  - expect:
      phase: Initializing
      attempt: 2
      failed: 0
      cluster: {spec: {headGroupSpec: {template: {spec: {containers: [{resources: {limits: {memory: 2Gi}}}]}}}}}

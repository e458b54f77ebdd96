description: A job that outlives an eviction, and later fails by itself, gets no free retry.
workload:
  spec: {submissionMode: HTTPMode, backoffLimit: 0}
steps:
  - clusterReady
  - driverStarts
  - evictPod: {group: workers}
  - clusterReady
  - wait: 1h
  - driverFails
  - expect: {phase: Failed, attempt: 1, failed: 1}

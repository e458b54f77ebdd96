description: The operator submits, and a deletion takes everything along.
workload:
  spec: {submissionMode: HTTPMode, backoffLimit: 1}
steps:
  - clusterReady
  - driverStarts
  - expect: {phase: Running, objects: [{kind: Job, name: "*", absent: true}]}
  - evictPod: {role: head}
  - expect: {phase: Initializing, attempt: 2, failed: 1}
  - clusterReady
  - driverStarts
  - deleteWorkload
  - expect: {gone: true, objects: [{kind: Pod, name: "*", absent: true}]}

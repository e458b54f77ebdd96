description: The sidecar submits from a head that runs once.
workload:
  spec: {submissionMode: SidecarMode, backoffLimit: 3}
steps:
  - clusterReady
  - driverStarts
  - expect: {phase: Running, workload: {status: {jobStatus: RUNNING}}}
  - killPod: {role: head}
  - expect: {phase: Initializing, attempt: 2, failed: 1}
  - clusterReady
  - driverStarts
  - evictPod: {role: head}
  - clusterReady
  - driverFails
  - expect: {phase: Initializing, attempt: 4, failed: 3}
  - clusterReady
  - driverSucceeds
  - expect: {phase: Complete}

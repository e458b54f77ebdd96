description: A head that restarts in place has forgotten the job, which is not submitted again.
steps:
  - clusterReady
  - driverStarts
  - killPod: {role: head}
  - expect: {phase: Failed, attempt: 1, failed: 1}

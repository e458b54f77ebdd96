description: The job waits for its user.
workload:
  spec: {submissionMode: InteractiveMode}
steps:
  - clusterReady
  - wait: 1h
  - expect: {phase: Waiting}
  - userSubmits: {jobId: mine}
  - expect: {phase: Running, workload: {status: {jobId: mine}}}
  - driverSucceeds
  - expect: {phase: Complete}

description: The driver's failure is the application's, and not the submitter's.
steps:
  - clusterReady
  - driverFails: {message: "ValueError: no data"}
  - expect:
      phase: Failed
      reason: AppFailed
      message: "ValueError: no data"
      objects: [{kind: Job, name: example, has: {status: {succeeded: 1, failed: null}}}]

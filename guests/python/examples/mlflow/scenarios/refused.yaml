description: If MLflow refuses the run, the job gets one warning and runs all the same.
steps:
  - answerCall: {key: create, status: 404, body: {error_code: RESOURCE_DOES_NOT_EXIST}}
  - clusterReady
  - driverSucceeds
  - wait: 1h
  - expect:
      phase: Complete
      outputs: {mlflowRunId: null}
      calls: [{key: create, times: 1}, {key: end, times: 0}]
      events: [{reason: MLflowFailed, message: RESOURCE_DOES_NOT_EXIST, warning: true, times: 1}]

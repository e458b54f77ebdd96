description: If MLflow refuses to end the run, as when someone has deleted it, the job gets one warning.
steps:
  - answerCall: {key: create, body: {run: {info: {run_id: abc123}}}}
  - clusterReady
  - driverSucceeds
  - answerCall: {key: end, status: 400, body: {error_code: INVALID_PARAMETER_VALUE}}
  - wait: 1h
  - expect:
      calls: [{key: end, times: 1}]
      events: [{reason: MLflowFailed, message: did not end the run abc123, times: 1}]

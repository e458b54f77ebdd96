description: If MLflow refuses to delete a duplicate, the job gets one warning and the search is not repeated.
steps:
  - answerCall: {key: create, body: {run: {info: {run_id: second}}}}
  - clusterReady
  - driverSucceeds
  - answerCall: {key: end}
  - answerCall: {key: search-0, body: {runs: [{info: {run_id: first}}]}}
  - answerCall: {key: delete-0, status: 400}
  - wait: 1h
  - expect:
      calls: [{key: search-*, times: 1}, {key: delete-*, times: 1}]
      events: [{reason: MLflowFailed, message: did not delete the duplicate run first, times: 1}]

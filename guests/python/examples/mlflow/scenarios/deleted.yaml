description: A job that is deleted has its run killed, even if MLflow had yet to answer.
steps:
  - clusterReady
  - driverStarts
  - deleteWorkload
  - answerCall: {key: create, body: {run: {info: {run_id: abc123}}}}
  - expect: {gone: false, calls: [{key: end, body: {run_id: abc123, status: KILLED}}]}
  - answerCall: {key: end}
  - answerCall: {key: search-0, body: {}}
  - wait: 1m
  - expect: {gone: true, calls: [{key: end, times: 1}]}

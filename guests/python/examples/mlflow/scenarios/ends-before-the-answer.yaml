description: A job that fails before MLflow has answered still has its run ended, at the job's own time.
steps:
  - clusterReady
  - driverFails
  - wait: 20s
  - expect: {phase: Failed, calls: [{key: create, body: {experiment_id: "0"}}, {key: end, times: 0}]}
  - answerCall: {key: create, body: {run: {info: {run_id: abc123}}}}
  - expect:
      outputs: {mlflowRunId: abc123}
      calls: [{key: end, body: {run_id: abc123, status: FAILED, end_time: 1893456000000}, times: 1}]

description: A job gets one run, which ends when the job does.
config: {experimentId: "7"}
steps:
  - expect:
      calls:
        - key: create
          endpoint: mlflow
          method: POST
          path: /api/2.0/mlflow/runs/create
          body:
            experiment_id: "7"
            run_name: example
            start_time: 1893456000000
            tags: [{key: rayprism.uid, value: uid-example}, {key: rayprism.namespace, value: default}]
  - answerCall: {key: create, body: {run: {info: {run_id: abc123}}}}
  - clusterReady
  - driverStarts
  - restartOperator
  - wait: 10m
  - expect: {phase: Running, outputs: {mlflowRunId: abc123}, calls: [{key: end, times: 0}]}
  - driverSucceeds
  - answerCall: {key: end}
  - answerCall: {key: search-0, body: {}}
  - wait: 10m
  - expect:
      calls:
        - {key: create, times: 1}
        - key: end
          path: /api/2.0/mlflow/runs/update
          body: {run_id: abc123, status: FINISHED, end_time: 1893456600000}
          times: 1
        - {key: delete-*, times: 0}

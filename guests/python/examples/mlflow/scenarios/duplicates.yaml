description: Each lost answer has left a run behind. They are deleted at the job's end, even if the job is deleted.
steps:
  - dropCall: {key: create}
  - wait: 1m
  - restartOperator
  - answerCall: {key: create, body: {run: {info: {run_id: third}}}}
  - clusterReady
  - driverStarts
  - deleteWorkload
  - answerCall: {key: end}
  - answerCall: {key: search-0, body: {runs: [{info: {run_id: first}}]}}
  - answerCall: {key: delete-0}
  - restartOperator
  - answerCall: {key: search-1, body: {runs: [{info: {run_id: second}}]}}
  - answerCall: {key: delete-1}
  - expect: {gone: false}
  - answerCall: {key: search-2, body: {}}
  - expect:
      gone: true
      calls:
        - key: search-0
          path: /api/2.0/mlflow/runs/search
          body:
            experiment_ids: ["0"]
            filter: >-
              tags.`rayprism.uid` = 'uid-example' AND attributes.start_time = 1893456000000
              AND attributes.run_id != 'third'
        - {key: delete-0, path: /api/2.0/mlflow/runs/delete, body: {run_id: first}, times: 1}
        - {key: delete-1, body: {run_id: second}, times: 1}
        - {key: delete-*, times: 2}

description: An answer that has been cut is no JSON, but its start has the run's id.
steps:
  - answerCall:
      key: create
      body: '{"run": {"info": {"run_uuid": "abc123", "experiment_id": "0", "artifact_uri": "s3:'
  - clusterReady
  - driverSucceeds
  - expect: {outputs: {mlflowRunId: abc123}, calls: [{key: end, body: {run_id: abc123}}]}

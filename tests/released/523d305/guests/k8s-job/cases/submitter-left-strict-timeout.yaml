# Those 30 s are over.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train
      state: {live: {object: {status: {conditions: [{type: Complete, status: "True"}]}}}}
  config: {onSubmitterExit: Fail}
  state: "1767226170000"
  ray: {job: {found: {status: RUNNING}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      jobStatus: FAILED
      message: "The submitter ended 30 s ago and Ray still runs the job, which onSubmitterExit: Fail forbids."
      phase: Failed
      reason: AppFailed
      retry: newCluster

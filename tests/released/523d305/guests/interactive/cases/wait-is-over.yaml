# It has been Waiting for a minute.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {}
  request: {entrypoint: "python train.py"}
  config: {waitForJobIdSeconds: 60}
  state: "1767226140000"
  attempt: {number: 1, phase: Waiting}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
expect:
  plan:
    cluster:
      create: []
    state: "1767226140000"
    status:
      message: Nobody set spec.jobId within waitForJobIdSeconds (60).
      phase: Failed
      reason: SubmissionFailed

# spec.jobId still names the first attempt's job, so the host passes on no id.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {backoffLimit: 1, jobId: first}
  request: {entrypoint: "python train.py"}
  attempt: {number: 2, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
expect:
  plan:
    cluster:
      create: []
    status:
      message: Submit a job to the cluster under a new id, and set spec.jobId to that. It names an earlier attempt's.
      phase: Waiting

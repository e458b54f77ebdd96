# The limit counts from now, however long the cluster has taken.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default, annotations: {rayprism.dev/waitForJobIdSeconds: "60"}}
    spec: {}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, phase: Initializing, startedAt: "2026-01-01T00:00:00Z"}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
expect:
  plan:
    cluster:
      create: []
    state: "1767226200000"
    status:
      message: Submit a job to the cluster, and set spec.jobId to its id.
      phase: Waiting
    wakeAt: "2026-01-01T00:11:00Z"

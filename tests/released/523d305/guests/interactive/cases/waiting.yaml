# The cluster is ready, and there is no id.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
expect:
  plan:
    cluster:
      create: []
    status:
      message: Submit a job to the cluster, and set spec.jobId to its id.
      phase: Waiting

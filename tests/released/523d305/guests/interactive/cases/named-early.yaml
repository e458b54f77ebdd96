# The id may come before Ray has the job.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Waiting}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running

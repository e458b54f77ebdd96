# The training is submitted as in HTTPMode.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata:
      name: train
      namespace: default
      annotations: {evaluate.example/entrypoint: python evaluate.py}
    spec: {}
  request: {entrypoint: python train.py}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running
    submit:
      entrypoint: python train.py

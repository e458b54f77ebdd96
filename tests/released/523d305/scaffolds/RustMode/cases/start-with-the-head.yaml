# The head is ready, and the job needs no more.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default, annotations: {rayprism.dev/startWhen: Head}}
    spec: {}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}}
  ray: {job: notFound}
  extensions: {clusterProgress: {hasMinWorkers: false}}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running
    submit:
      entrypoint: python train.py

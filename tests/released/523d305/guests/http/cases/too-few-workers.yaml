# The head is ready, but a group lacks its minReplicas.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {}
  request: {entrypoint: "python train.py"}
  config: {startWhen: MinWorkers}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}}
  ray: {job: notFound}
  extensions: {clusterProgress: {hasMinWorkers: false}}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Initializing

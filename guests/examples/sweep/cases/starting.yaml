# No trial starts before the cluster is ready.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata:
      name: tune
      namespace: default
      annotations: {sweep.example/trials: '["--rate 1", "--rate 2"]'}
    spec: {entrypoint: python train.py}
  request: {entrypoint: python train.py}
  attempt: {number: 1, clusterName: tune-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Initializing

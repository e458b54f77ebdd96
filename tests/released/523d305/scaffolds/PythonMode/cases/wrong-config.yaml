# A wrong value is refused under its field in the config. An unknown key is allowed.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  config: {retryOn: true, edition: 2}
  cluster: {desired: {spec: {}}}
expect:
  violations:
  - field: config.retryOn
    message: must be NewCluster or SameCluster, not true

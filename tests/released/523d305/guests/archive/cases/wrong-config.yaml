# The volume must be a volume source, and not the inside of one.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  config: {volume: {claimName: logs}}
  cluster: {desired: {spec: {}}}
expect:
  violations:
  - field: config.volume
    message: must be one volume source, not {"claimName":"logs"}

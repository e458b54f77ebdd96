# There is no log to save.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt:
    number: 1
    jobId: train-b4n9q
    phase: Failed
    ending: {cause: deadline, since: "2026-01-01T00:10:00Z"}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  config: {volume: {persistentVolumeClaim: {claimName: logs}}}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Failed
    submit:
      entrypoint: python train.py

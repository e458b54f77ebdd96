# Then it goes ahead.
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
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train-archive
      state: {live: {object: {status: {conditions: [{type: Complete, status: "True"}]}}}}
  ray: {job: {found: {status: RUNNING}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Failed

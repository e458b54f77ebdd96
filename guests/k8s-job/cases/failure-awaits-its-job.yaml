# Ray's job has failed, and the submitter's Pod is done. Its Job has yet to say whether the submitter was at fault.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train
      state: {live: {object: {status: {active: 1}}, pods: [{status: {phase: Succeeded}}]}}
  ray: {job: {found: {status: FAILED}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running

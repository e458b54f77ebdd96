# A command of the user's own ended well and submitted nothing.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train
      state: {live: {object: {status: {conditions: [{type: Complete, status: "True"}]}}}}
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      message: The submitter ended well, but Ray has no job of that id.
      phase: Failed
      reason: AppFailed
      retry: newCluster

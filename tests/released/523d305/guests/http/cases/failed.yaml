# A failed driver is retried on a new cluster.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  ray: {job: {found: {status: FAILED, exitCode: 1}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Failed
      reason: AppFailed
      retry: newCluster

# The config can keep the cluster.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  config: {retryOn: SameCluster}
  ray: {job: {found: {status: FAILED}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Failed
      reason: AppFailed
      retry: sameCluster

# A lost job fails, whatever retryOn says.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  config: {retryOn: SameCluster}
  ray: {job: lost}
expect:
  plan:
    cluster:
      create: []
    status:
      jobStatus: FAILED
      message: "The job was lost: its head or its cluster is gone, or Ray no longer knows it."
      phase: Failed
      reason: AppFailed
      retry: newCluster

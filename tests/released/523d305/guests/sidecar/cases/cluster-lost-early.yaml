# So may a job whose whole cluster has gone.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec: {}
    status: {rayClusterStatus: {head: {podName: train-x7k2p-head-2v8sd}}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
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

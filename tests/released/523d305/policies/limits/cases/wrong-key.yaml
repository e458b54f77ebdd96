# A misspelt setting is no silent pass.
config:
  maxWorker: 5
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.maxWorker
    message: unknown field

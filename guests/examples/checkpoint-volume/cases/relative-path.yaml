# The field is named.
config: {mountPath: checkpoints}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.mountPath
    message: must begin with a slash

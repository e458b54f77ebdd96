# A retry must not get less.
config: {factor: 0.5}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.factor
    message: must be at least 1

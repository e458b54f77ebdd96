# A job's first attempt runs as it is written.
config: {factor: 1.5}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations: []

# A job with no deadline would run for longer than any cap.
config:
  maxActiveDeadlineSeconds: 3600
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: spec.activeDeadlineSeconds
    message: must be set, to at most 3600

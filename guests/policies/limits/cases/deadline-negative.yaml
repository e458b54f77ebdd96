# The host takes -1 for no deadline. It refuses that in a new job, but a running job can be edited to it.
config:
  maxActiveDeadlineSeconds: 3600
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    activeDeadlineSeconds: -1
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: spec.activeDeadlineSeconds
    message: must be set, to at most 3600

# A policy that requires nothing is a slip.
config:
  {}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config
    message: set labels, modes, tokenAuth or shutdownAfterJobFinishes

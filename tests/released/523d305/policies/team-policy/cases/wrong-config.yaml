# The field is named.
config:
  team: vision
  maxGpus: -1
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.maxGpus
    message: "invalid value: integer `-1`, expected u32"

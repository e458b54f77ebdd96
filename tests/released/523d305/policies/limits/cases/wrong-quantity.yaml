# The field is named.
config:
  maxResources: {memory: 4GB}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.maxResources.memory
    message: must be a quantity such as 2, 500m or 4Gi, not "4GB"

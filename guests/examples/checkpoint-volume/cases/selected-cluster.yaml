# The Pods of a selected cluster cannot get a volume.
config: {}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata:
    name: train
    annotations: {checkpoint.example/size: 10Gi}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: metadata.annotations.checkpoint.example/size
    message: cannot be used with clusterSelector, since that cluster's Pods exist already

# A prefix is no pattern.
config:
  allowedPrefixes: [rayproject/*]
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.allowedPrefixes[0]
    message: must be how an image's name begins, such as registry.example.com/ml/

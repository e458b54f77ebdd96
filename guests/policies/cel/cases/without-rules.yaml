# A policy with no rules is a slip.
config: {}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: bash train.sh
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.rules
    message: give from 1 to 64 rules, each with an expression and a message

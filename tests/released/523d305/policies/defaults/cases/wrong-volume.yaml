# The host finds what Kubernetes would not take.
config:
  volumes: [{name: scratch, emptydir: {}}]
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
    message: "it leads to a bad patch: spec.headGroupSpec.template.spec.volumes[0].emptydir: unknown field"

# The job has no cluster and no Pods, so only the last two rules apply.
config:
  rules:
    - expression: cluster.spec.rayVersion == "2.55.0"
      message: Use Ray 2.55.0
    - expression: totals.workers >= 1
      message: Use a worker
    - expression: request.entrypoint.startsWith("python")
      message: Run Python
    - expression: cluster != null || has(owner.metadata.labels.team)
      message: Name a team to share a cluster
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: bash train.sh
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: request
    message: Run Python
  - field: metadata
    message: Name a team to share a cluster

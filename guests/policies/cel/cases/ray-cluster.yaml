# A cluster has no request, and its owner has no spec, so only three rules apply, and a part of the last.
config:
  rules:
    - expression: request.entrypoint.startsWith("python")
      message: Run Python
    - expression: has(owner.spec.activeDeadlineSeconds)
      message: Set a deadline
    - expression: has(owner.metadata.labels.run)
      message: Name the run
      kinds: [RayJob, RayService]
    - expression: has(owner.metadata.labels.team)
      message: Add the label team
      kinds: [RayCluster]
    - expression: has(owner.spec) && owner.spec.backoffLimit == 0
      message: Use a job
    - expression: totals.workers >= 1
      message: Use a worker
    - expression: request.entrypoint.startsWith("python") && totals.workers >= 2
      message: Run Python on two workers
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: shared}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
expect:
  violations:
  - field: metadata
    message: Add the label team
  - field: metadata
    message: Use a job
  - field: spec
    message: Use a worker
  - field: spec
    message: Run Python on two workers

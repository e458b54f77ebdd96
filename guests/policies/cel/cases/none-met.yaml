# Without a field, a violation names the part that its rule reads.
config:
  rules:
    - expression: totals.workers <= 3
      message: Use at most 3 workers
    - expression: has(owner.metadata.labels.project)
      message: Add the label project
    - expression: request.entrypoint.matches("^uv ")
      message: Run it with uv
    - expression: has(owner.spec.activeDeadlineSeconds)
      message: Set a deadline
    - expression: owner.spec.backoffLimit < 2
      message: Retry once at most
      field: owner.spec.backoffLimit
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {team: vision}}
  spec:
    entrypoint: python train.py
    backoffLimit: 2
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
      workerGroupSpecs:
        - groupName: small
          replicas: 4
          template:
            spec:
              containers:
                - name: ray
                  image: rayproject/ray:2.55.0
                  resources: {limits: {cpu: 500m, memory: 1Gi}}
expect:
  violations:
  - field: spec.rayClusterSpec
    message: Use at most 3 workers
  - field: metadata
    message: Add the label project
  - field: request
    message: Run it with uv
  - field: spec
    message: Set a deadline
  - field: spec.backoffLimit
    message: Retry once at most

config:
  forbiddenNames: [debug]
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers:
              - {name: debug, image: "rayproject/ray:2.55.0"}
expect:
  violations:
    - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0]
      message: has a forbidden name. Rename it

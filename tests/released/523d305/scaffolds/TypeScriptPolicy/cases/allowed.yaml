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
              - {name: ray, image: "rayproject/ray:2.55.0"}
expect:
  violations: []

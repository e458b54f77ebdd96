# No tag means latest, and a registry's port is no tag.
config:
  allowedPrefixes: [rayproject/, registry.example.com]
  forbiddenTags: [latest]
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
              - {name: c0, image: "rayproject/ray:latest"}
              - {name: c1, image: "rayproject/ray"}
              - {name: c2, image: "registry.example.com:5000/ray"}
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image
    message: "\"rayproject/ray:latest\" has the forbidden tag latest. Name a version"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[1].image
    message: "\"rayproject/ray\" has the forbidden tag latest. Name a version"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[2].image
    message: "\"registry.example.com:5000/ray\" has the forbidden tag latest. Name a version"

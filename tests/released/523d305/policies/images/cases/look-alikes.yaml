# Each begins as an allowed image does, or holds one.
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
              - {name: c0, image: "registry.example.com.evil.test/ray:1"}
              - {name: c1, image: "evil.test/rayproject/ray:1"}
              - {name: c2, image: "rayproject-evil/ray:1"}
              - {name: c3, image: "docker.io/registry.example.com/ray:1"}
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image
    message: "\"registry.example.com.evil.test/ray:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[1].image
    message: "\"evil.test/rayproject/ray:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[2].image
    message: "\"rayproject-evil/ray:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.containers[3].image
    message: "\"docker.io/registry.example.com/ray:1\" is not allowed. Use an image from rayproject/ or registry.example.com"

# Docker Hub has several spellings, and a digest needs no tag.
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
              - {name: c0, image: "rayproject/ray:2.55.0"}
              - {name: c1, image: "docker.io/rayproject/ray:2.55.0"}
              - {name: c2, image: "registry.example.com:5000/ray:1"}
              - {name: c3, image: "registry.example.com/ray@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
expect:
  violations: []

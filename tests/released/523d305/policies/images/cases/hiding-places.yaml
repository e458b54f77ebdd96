# An init container, the autoscaler, a volume, the submitter and the runtime env.
config:
  allowedPrefixes: [rayproject/, registry.example.com]
  forbiddenTags: [latest]
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    runtimeEnvYAML: "image_uri: evil.test/env:1"
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
            initContainers: [{name: init, image: "evil.test/init:1"}]
            volumes: [{name: tools, image: {reference: "evil.test/tools:1"}}]
      enableInTreeAutoscaling: true
      autoscalerOptions: {image: "evil.test/autoscaler:1"}
templates:
  - spec:
      containers: [{name: submitter, image: "evil.test/submitter:1"}]
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.initContainers[0].image
    message: "\"evil.test/init:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: spec.rayClusterSpec.autoscalerOptions.image
    message: "\"evil.test/autoscaler:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: submitter.spec.containers[0].image
    message: "\"evil.test/submitter:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.volumes[0].image.reference
    message: "\"evil.test/tools:1\" is not allowed. Use an image from rayproject/ or registry.example.com"
  - field: request.runtime_env.image_uri
    message: "\"evil.test/env:1\" is not allowed. Use an image from rayproject/ or registry.example.com"

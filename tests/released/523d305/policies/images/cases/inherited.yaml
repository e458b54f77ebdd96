# The autoscaler has the head's image, which is reported once.
config:
  allowedPrefixes: [rayproject/, registry.example.com]
  forbiddenTags: [latest]
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          containers:
            - {name: c0, image: "evil.test/ray:1"}
    enableInTreeAutoscaling: true
expect:
  violations:
  - field: spec.headGroupSpec.template.spec.containers[0].image
    message: "\"evil.test/ray:1\" is not allowed. Use an image from rayproject/ or registry.example.com"

# A RayCluster cannot have one.
config:
  maxActiveDeadlineSeconds: 3600
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
expect:
  violations: []

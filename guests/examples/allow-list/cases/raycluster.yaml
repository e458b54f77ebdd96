# A RayCluster is checked too, with its init containers.
config: {namespace: platform, name: allowed}
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: platform, name: allowed}, data: {images: "rayproject/"}}
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          initContainers: [{name: setup, image: busybox}]
          containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
expect:
  violations:
  - field: spec.headGroupSpec.template.spec.initContainers[0].image
    message: busybox is not allowed. Use an image that the ConfigMap platform/allowed lists under images

# An init container holds its GPUs for as long as its Pod lives.
config:
  maxResources: {nvidia.com/gpu: "16"}
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 8}}}]
          initContainers: [{name: warm-up, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 17}}}]
expect:
  violations:
  - field: spec.headGroupSpec
    message: the workload can grow to 17 nvidia.com/gpu (1 Pod(s) of 17 here), and may have 16. Ask for less, or for fewer Pods

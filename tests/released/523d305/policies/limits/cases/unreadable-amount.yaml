# An amount that the host cannot read counts as huge.
config:
  maxResources: {nvidia.com/gpu: "16"}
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
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
            initContainers: [{name: warm-up, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: "17.0000000000000000000000000000000000000000"}}}]
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec
    message: the workload can grow to 9E nvidia.com/gpu (1 Pod(s) of 9E here), and may have 16. Ask for less, or for fewer Pods

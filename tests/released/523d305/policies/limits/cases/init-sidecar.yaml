# One that restarts runs beside the others.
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
            containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 9}}}]
            initContainers: [{name: agent, restartPolicy: Always, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 9}}}]
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec
    message: the workload can grow to 18 nvidia.com/gpu (1 Pod(s) of 18 here), and may have 16. Ask for less, or for fewer Pods

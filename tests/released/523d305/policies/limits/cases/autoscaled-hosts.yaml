# 3 replicas of 2 hosts of 4 GPUs, though none runs at first.
config:
  maxResources: {nvidia.com/gpu: "16"}
  maxWorkers: 5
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
      enableInTreeAutoscaling: true
      workerGroupSpecs:
        - groupName: gpu
          replicas: 0
          maxReplicas: 3
          numOfHosts: 2
          template:
            spec:
              containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 4}}}]
expect:
  violations:
  - field: spec.rayClusterSpec.workerGroupSpecs[0]
    message: the workload can grow to 24 nvidia.com/gpu (6 Pod(s) of 4 here), and may have 16. Ask for less, or for fewer Pods
  - field: spec.rayClusterSpec.workerGroupSpecs
    message: the cluster can grow to 6 worker Pods, and may have 5. Lower replicas, maxReplicas or numOfHosts

# Without autoscaling, replicas count and maxReplicas does not.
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
      workerGroupSpecs:
        - groupName: gpu
          replicas: 2
          maxReplicas: 100
          template:
            spec:
              containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 8}}}]
expect:
  violations: []

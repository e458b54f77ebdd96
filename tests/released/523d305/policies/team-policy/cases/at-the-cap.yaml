# It is admitted, and told its team.
config:
  team: vision
  maxGpus: 8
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
          template:
            spec:
              containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 4}}}]
expect:
  changes:
    "spec.rayClusterSpec.headGroupSpec.template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
    "spec.rayClusterSpec.workerGroupSpecs[0].template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
  violations: []

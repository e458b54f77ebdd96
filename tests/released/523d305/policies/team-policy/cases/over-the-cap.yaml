# A RayCluster is no way round.
config:
  team: vision
  maxGpus: 8
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 3
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 4}}}]
expect:
  changes:
    "spec.headGroupSpec.template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
    "spec.workerGroupSpecs[0].template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
  violations:
  - field: spec
    message: may grow to 12 GPUs; the cap is 8

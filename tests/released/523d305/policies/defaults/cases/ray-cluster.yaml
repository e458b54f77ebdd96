# Its workers too, and no init container.
config:
  env: [{name: TEAM, value: vision}]
  activeDeadlineSeconds: 3600
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
          initContainers: [{name: init, image: ray}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
expect:
  changes:
    "spec.headGroupSpec.template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
    "spec.workerGroupSpecs[0].template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
  violations: []

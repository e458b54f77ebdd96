# Whole numbers are ints, and amounts compare with any number. Only the last rule is false.
config:
  rules:
    - expression: owner.spec.backoffLimit + 1 == 3 && type(totals.workers) == int
      message: ints
    - expression: totals.resources.cpu == 2 && totals.resources.memory == quantity("4Gi")
      message: totals
    - expression: quantity("500m") == 0.5 && quantity(2) == quantity("2") && quantity(totals.resources.cpu) < 3
      message: quantities
    - expression: totals.resources[?"nvidia.com/gpu"].orValue(0) <= 8
      message: an absent resource
    - expression: pods.exists(p, p.role == "head" && p.resources.cpu == 0 && p.maxCount == 1)
      message: no request
    - expression: totals.resources.memory < quantity("4096Mi")
      message: Ask for less than 4Gi
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {team: vision}}
  spec:
    entrypoint: python train.py
    backoffLimit: 2
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
      workerGroupSpecs:
        - groupName: small
          replicas: 4
          template:
            spec:
              containers:
                - name: ray
                  image: rayproject/ray:2.55.0
                  resources: {limits: {cpu: 500m, memory: 1Gi}}
expect:
  violations:
  - field: spec.rayClusterSpec
    message: Ask for less than 4Gi

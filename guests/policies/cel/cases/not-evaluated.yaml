# A rule that has no answer is never a pass.
config:
  rules:
    - expression: owner.metadata.labels.project == "maps"
      message: Use the project maps
    - expression: totals.workers
      message: Use workers
    - expression: quantity("4GB") > 0
      message: Spell it right
    - expression: request.entrypoint.matches("(")
      message: Close the group
    - expression: totals.workers < "8"
      message: Compare numbers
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

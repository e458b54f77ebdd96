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
expect:
  violations:
  - field: metadata
    message: "Use the project maps (config.rules[0] cannot be evaluated: No such key: project)"
  - field: spec.rayClusterSpec
    message: Use workers (config.rules[1] gives a value of type int, not true or false)
  - field: metadata
    message: "Spell it right (config.rules[2] cannot be evaluated: Error executing function 'quantity': must be a quantity such as 2, 500m or 4Gi, not \"4GB\")"
  - field: request
    message: "Close the group (config.rules[3] cannot be evaluated: Error executing function 'matches': found open group without closing ')')"
  - field: spec.rayClusterSpec
    message: "Compare numbers (config.rules[4] cannot be evaluated: found no matching overload for '_<_' applied to '(int, string)')"

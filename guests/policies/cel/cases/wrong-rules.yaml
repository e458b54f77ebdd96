# A slip shows when the policy loads.
config:
  rules:
    - expression: totals.workers <=
      message: half
    - expression: total.workers <= 8
      message: a variable
    - expression: request.entrypoint.startswith("python")
      message: a function
    - expression: namespace.name == "a"
      message: a reserved word
    - expression: '1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 > 0'
      message: too deep
    - expression: totals.workers <= 8
      message: ""
    - expression: totals.workers <= 8
      message: a kind
      kinds: [Job]
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: bash train.sh
    clusterSelector: {ray.io/cluster: shared}

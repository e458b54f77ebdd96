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
expect:
  violations:
  - field: config.rules[0].expression
    message: "does not parse at line 1, column 18: Syntax error: mismatched input '<EOF>' expecting expression"
  - field: config.rules[1].expression
    message: total is not a variable. Use owner, cluster, templates, request, pods, totals, namespaceObject
  - field: config.rules[2].expression
    message: startswith is not a function
  - field: config.rules[3].expression
    message: "does not parse at line 1, column 1: reserved identifier: namespace"
  - field: config.rules[4].expression
    message: nests more than 64 deep. Split it into several rules
  - field: config.rules[5].message
    message: must say what is wrong, and what to do
  - field: config.rules[6].kinds
    message: Job is not a kind of workload. Use RayJob, RayCluster, RayService, RayClusterPool

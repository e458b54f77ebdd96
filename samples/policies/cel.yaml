# Three rules of one line each. A workload passes if every expression is true.
apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: house-rules
spec:
  source: {builtin: Cel}
  config:
    rules:
      - expression: totals.workers <= 8
        message: use at most 8 workers
      - expression: pods.all(p, p.resources.memory <= quantity("64Gi"))
        message: no node has room for a Pod of more than 64Gi
      - expression: owner.spec.?backoffLimit.orValue(0) <= 3
        message: retry at most three times
        field: owner.spec.backoffLimit
        kinds: [RayJob]

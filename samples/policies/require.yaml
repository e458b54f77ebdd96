# Warns of a workload that names no team, or keeps its cluster. Change the action to Enforce once none does.
apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: accountable
spec:
  source: {builtin: Require}
  action: Warn
  config:
    labels: [team]
    shutdownAfterJobFinishes: true

# The benchmark counts an operator's writes here, and replays them.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - {level: Metadata, users: [counted], verbs: [create, update, patch, delete, deletecollection]}
  - {level: RequestResponse, users: [recorded], verbs: [create, update, patch, delete, deletecollection]}

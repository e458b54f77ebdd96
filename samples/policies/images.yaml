# Images come from Ray's publisher or from your own registry, and name a version.
apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: known-images
spec:
  source: {builtin: Images}
  config:
    allowedPrefixes: [rayproject/, registry.example.com/]
    forbiddenTags: [latest, nightly]

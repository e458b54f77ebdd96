apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: typescriptpolicy
spec:
  config:
    forbiddenNames:
    - debug
  source:
    file: dist/policy.wasm

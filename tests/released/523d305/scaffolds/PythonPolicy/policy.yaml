apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: pythonpolicy
spec:
  config:
    forbiddenNames:
    - debug
  source:
    file: dist/policy.wasm

description: A job whose images are listed runs.
config: {namespace: platform, name: allowed}
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: platform, name: allowed}, data: {images: "a.example/\nrayproject/"}}
steps:
  - clusterReady
  - driverSucceeds
  - expect: {phase: Complete}

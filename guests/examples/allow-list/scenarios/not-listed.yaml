description: A job with another image is denied, and an empty line allows nothing.
config: {namespace: platform, name: allowed}
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: platform, name: allowed}, data: {images: "a.example/\n\n"}}
steps:
  - expect: {phase: ValidationFailed, message: "rayproject/ray:2.52.0 is not allowed", cluster: absent}

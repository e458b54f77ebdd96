# An empty label does not count.
config:
  labels: [team]
  modes: [K8sJobMode, SidecarMode]
  tokenAuth: true
  shutdownAfterJobFinishes: true
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {team: ""}}
  spec:
    entrypoint: python train.py
    submissionMode: HTTPMode
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
expect:
  violations:
  - field: metadata.labels.team
    message: is required. Add that label
  - field: spec.submissionMode
    message: HTTPMode is not allowed. Use K8sJobMode or SidecarMode
  - field: spec.rayClusterSpec.authOptions.mode
    message: must be token
  - field: spec.shutdownAfterJobFinishes
    message: must be true

# K8sJobMode is the default.
config:
  labels: [team]
  modes: [K8sJobMode, SidecarMode]
  tokenAuth: true
  shutdownAfterJobFinishes: true
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {team: vision}}
  spec:
    entrypoint: python train.py
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
      rayVersion: 2.55.0
      authOptions: {mode: token}
expect:
  violations: []

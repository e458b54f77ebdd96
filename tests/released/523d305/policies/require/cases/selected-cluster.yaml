# The job is checked for its own parts.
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
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations: []

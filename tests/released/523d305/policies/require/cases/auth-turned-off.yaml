# A RayCluster has no mode and no end, and its head could overrule authOptions.
config:
  labels: [team]
  modes: [K8sJobMode, SidecarMode]
  tokenAuth: true
  shutdownAfterJobFinishes: true
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train, labels: {team: vision}}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: ray, env: [{name: RAY_AUTH_MODE, value: disabled}]}]
    rayVersion: 2.55.0
    authOptions: {mode: token}
expect:
  violations:
  - field: spec.headGroupSpec.template.spec.containers[0].env[0]
    message: RAY_AUTH_MODE would turn token auth off. Remove it

# Only the request reaches its driver, and a job that keeps its cluster can have no TTL.
config:
  env: [{name: TEAM, value: vision}]
  labels: {example.com/cost-center: research}
  annotations: {note: hello}
  nodeSelector: {pool: ray}
  tolerations: [{key: dedicated, value: ray, effect: NoSchedule}]
  volumes: [{name: scratch, emptyDir: {}}]
  volumeMounts: [{name: scratch, mountPath: /scratch}]
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 60
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  changes:
    request.runtime_env.env_vars.TEAM: vision
    spec.activeDeadlineSeconds: 3600
  violations: []

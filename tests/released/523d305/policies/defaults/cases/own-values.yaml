# Whatever the job sets stays.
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
    shutdownAfterJobFinishes: true
    activeDeadlineSeconds: 5
    ttlSecondsAfterFinished: 5
    rayClusterSpec:
      headGroupSpec:
        template:
          metadata:
            labels: {example.com/cost-center: mine}
            annotations: {note: mine}
          spec:
            nodeSelector: {pool: mine}
            tolerations: [{key: dedicated, value: mine, effect: NoSchedule}]
            volumes: [{name: scratch, hostPath: {path: /mine}}]
            containers:
              - {name: ray, image: ray, env: [{name: TEAM, value: mine}], volumeMounts: [{name: scratch, mountPath: /scratch}]}
expect:
  violations: []

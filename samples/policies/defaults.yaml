# What every Pod and every job gets, unless it has its own.
apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: house-defaults
spec:
  source: {builtin: Defaults}
  config:
    env:
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
    labels: {cost-center: research}
    tolerations:
      - {key: dedicated, value: ray, effect: NoSchedule}
    volumes:
      - {name: scratch, emptyDir: {}}
    volumeMounts:
      - {name: scratch, mountPath: /scratch}
    activeDeadlineSeconds: 86400
    ttlSecondsAfterFinished: 60

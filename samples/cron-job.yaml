# It needs an operator with --feature-gates=RayCronJob=true.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
spec:
  schedule: 30 3 * * mon-fri
  timeZone: Europe/Paris
  jobTemplate:
    entrypoint: python -c 'import ray; ray.init(); print(ray.cluster_resources())'
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      rayVersion: 2.55.0
      headGroupSpec:
        template:
          spec:
            containers:
              - name: ray-head
                image: rayproject/ray:2.55.0
                resources:
                  requests: {cpu: 200m, memory: 1Gi}
                  limits: {memory: 3Gi}

# You submit, once the job is Waiting, and then name your job:
#   rayprism connect interactive -- ray job submit --no-wait --submission-id ID -- python -c "print(1)"
#   kubectl patch rayjob interactive --type merge -p '{"spec": {"jobId": "ID"}}'
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: interactive
spec:
  submissionMode: InteractiveMode
  rayClusterSpec:
    rayVersion: 2.55.0
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # Tasks run on the workers.
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.55.0
              resources:
                requests: {cpu: 200m, memory: 1Gi}
                limits: {memory: 3Gi}
    workerGroupSpecs:
      - groupName: small
        replicas: 1
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.55.0
                resources:
                  requests: {cpu: 100m, memory: 512Mi}
                  limits: {memory: 2Gi}

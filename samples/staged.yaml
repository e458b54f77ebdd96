# A custom mode, from guests/examples/staged: the cluster starts only when the data is ready.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: staged
  annotations:
    staged.example/command: sleep 2; echo /data/batch-7 >/dev/termination-log
spec:
  submissionMode: StagedMode
  entrypoint: |
    python -c '
    import os, ray, socket
    print("The task ran on", ray.get(ray.remote(lambda: socket.gethostname()).remote()))
    print("The data is at", os.environ["STAGED_DATA"])
    '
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

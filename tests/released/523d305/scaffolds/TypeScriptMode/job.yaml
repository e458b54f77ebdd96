apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hello
spec:
  submissionMode: "TypeScriptMode"
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.55.0
    headGroupSpec:
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.55.0
              resources:
                requests: {cpu: 200m, memory: 1Gi}
                limits: {memory: 3Gi}

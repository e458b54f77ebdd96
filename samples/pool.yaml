# Two warm heads. The jobs of k8s-job.yaml, http.yaml and interactive.yaml take one each, and start their own workers.
apiVersion: rayprism.dev/v1alpha1
kind: RayClusterPool
metadata:
  name: heads
spec:
  replicas: 2
  rayClusterSpec:
    rayVersion: 2.55.0
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.55.0
              resources:
                requests: {cpu: 200m, memory: 1Gi}
                limits: {memory: 3Gi}

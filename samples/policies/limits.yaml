# No workload may grow past 16 GPUs or 50 workers.
apiVersion: rayprism.dev/v1alpha1
kind: RayPolicy
metadata:
  name: gpu-cap
spec:
  source: {builtin: Limits}
  config:
    maxResources: {nvidia.com/gpu: "16"}
    maxWorkers: 50

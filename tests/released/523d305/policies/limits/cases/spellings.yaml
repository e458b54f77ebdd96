# 1.5 CPUs and 2 GiB in all, whatever the units, with the autoscaler's 500m and 512Mi.
config:
  maxResources: {cpu: 1.5, memory: 2047Mi}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: ray, resources: {requests: {cpu: 100m, memory: 1Gi}, limits: {cpu: "1", memory: 1.5Gi}}}]
      enableInTreeAutoscaling: true
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec
    message: the workload can grow to 2Gi memory (1 Pod(s) of 2Gi here), and may have 2047Mi. Ask for less, or for fewer Pods

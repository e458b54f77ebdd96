# It counts with the cluster.
config:
  maxResources: {nvidia.com/gpu: "16"}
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
            containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {limits: {nvidia.com/gpu: 4}}}]
templates:
  - spec:
      containers: [{name: ray, image: "rayproject/ray:2.55.0", resources: {requests: {nvidia.com/gpu: 13}}}]
expect:
  violations:
  - field: submitter
    message: the workload can grow to 17 nvidia.com/gpu (1 Pod(s) of 13 here), and may have 16. Ask for less, or for fewer Pods

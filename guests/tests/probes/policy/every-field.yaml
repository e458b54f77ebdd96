# Each part of a subject reaches the guest, and a violation counts whether it is yielded or raised.
namespace: {name: research}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {probe: every-field}}
  spec:
    entrypoint: python train.py
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: ray, resources: {limits: {memory: 1Gi}}}]
            volumes: [{name: model, image: {reference: weights}}]
      workerGroupSpecs:
        - groupName: gpu
          replicas: 3
          template:
            spec:
              containers: [{name: ray, image: ray, resources: {limits: {memory: 512Mi}}}]
templates:
  - spec:
      containers: [{name: submitter, image: small, resources: {requests: {memory: 1k}}}]
expect:
  violations:
  - field: spec.rayClusterSpec.headGroupSpec
    message: "head x1: ray+weights, 1Gi"
  - field: spec.rayClusterSpec.workerGroupSpecs[0]
    message: "worker x3: ray, 512Mi"
  - field: submitter
    message: "other x1: small, 1k"
  - field: spec.rayClusterSpec
    message: 3 and 2684355560 in research

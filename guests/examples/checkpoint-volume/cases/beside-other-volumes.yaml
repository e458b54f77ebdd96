# The head keeps its own volume, and the submitter gets none.
config: {mountPath: /saved}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata:
    name: train
    annotations: {checkpoint.example/size: 10Gi}
  spec:
    entrypoint: python train.py
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0", volumeMounts: [{name: data, mountPath: /data}]}]
            volumes: [{name: data, emptyDir: {}}]
templates:
  - spec:
      containers: [{name: submitter, image: "rayproject/ray:2.55.0"}]
expect:
  changes:
    "spec.rayClusterSpec.headGroupSpec.template.spec.containers[ray].env[CHECKPOINT_DIR]":
      name: CHECKPOINT_DIR
      value: /saved
    "spec.rayClusterSpec.headGroupSpec.template.spec.containers[ray].volumeMounts[checkpoint-volume]":
      mountPath: /saved
      name: checkpoint-volume
    "spec.rayClusterSpec.headGroupSpec.template.spec.volumes[checkpoint-volume]":
      name: checkpoint-volume
      persistentVolumeClaim:
        claimName: train-checkpoints
  violations: []

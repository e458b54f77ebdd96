description: A size that is none denies the job before anything is created.
workload:
  metadata:
    annotations: {checkpoint.example/size: lots}
steps:
  - expect:
      phase: ValidationFailed
      message: must be a size such as 10Gi
      objects: [{kind: PersistentVolumeClaim, name: example-checkpoints, absent: true}]

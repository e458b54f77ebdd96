description: A job without the annotation gets no claim.
steps:
  - expect:
      phase: Initializing
      objects: [{kind: PersistentVolumeClaim, name: example-checkpoints, absent: true}]

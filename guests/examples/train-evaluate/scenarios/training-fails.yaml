description: Nothing is evaluated after a failed training.
workload:
  metadata:
    annotations: {evaluate.example/entrypoint: python evaluate.py}
steps:
  - clusterReady
  - driverFails
  - expect:
      phase: Failed
      outputs: {evaluation: null}
      objects: [{kind: RayJob, name: example-evaluate, absent: true}]

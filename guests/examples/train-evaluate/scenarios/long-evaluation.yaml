description: The job goes on for as long as its evaluation does.
workload:
  metadata:
    annotations: {evaluate.example/entrypoint: python evaluate.py}
steps:
  - clusterReady
  - driverStarts
  - expect:
      objects: [{kind: RayJob, name: example-evaluate, absent: true}]
  - driverSucceeds
  - wait: 1h
  - expect:
      phase: Running
      objects: [{kind: RayJob, name: example-evaluate, has: {spec: {entrypoint: python evaluate.py}}}]
  - childSucceeds
  - expect: {phase: Complete, outputs: {evaluation: Complete}}

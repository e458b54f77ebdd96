description: A trial that someone stops in Ray has not succeeded.
workload:
  metadata:
    annotations:
      sweep.example/trials: '["--rate 1"]'
steps:
  - clusterReady
  - patch:
      kind: RayJob
      name: example-t0
      merge: {status: {jobDeploymentStatus: Complete, jobStatus: STOPPED}}
  - expect: {phase: Failed, outputs: {succeeded: "0", failed: "1"}}

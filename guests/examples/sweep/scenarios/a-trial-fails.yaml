description: The other trials still run, and then the job fails with no retry.
workload:
  metadata:
    annotations:
      sweep.example/trials: '["--rate 1", "--rate 2", "--rate 3"]'
      sweep.example/parallel: "2"
  spec: {backoffLimit: 1}
steps:
  - clusterReady
  - childFails: {kind: RayJob, name: example-t0}
  - expect: {phase: Running, outputs: {failed: "1"}}
  - childSucceeds: {kind: RayJob, name: example-t1}
  - childSucceeds: {kind: RayJob, name: example-t2}
  - expect:
      phase: Failed
      attempt: 1
      outputs: {succeeded: "2", failed: "1", summary: "2 of 3 trials succeeded; failed: t0"}

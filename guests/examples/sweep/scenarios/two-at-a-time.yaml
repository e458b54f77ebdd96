description: A trial starts when another ends, and one that has ended may be deleted.
workload:
  metadata:
    annotations:
      sweep.example/trials: '["--rate 1", "--rate 2", "--rate 3"]'
      sweep.example/parallel: "2"
steps:
  - expect:
      phase: Initializing
      objects: [{kind: RayJob, name: example-t0, absent: true}]
  - clusterReady
  - expect:
      phase: Running
      objects:
        - {kind: RayJob, name: example-t0, has: {spec: {entrypoint: python main.py --rate 1}}}
        - {kind: RayJob, name: example-t1}
        - {kind: RayJob, name: example-t2, absent: true}
  - childSucceeds: {kind: RayJob, name: example-t1}
  - delete: {kind: RayJob, name: example-t1}
  - expect:
      outputs: {succeeded: "1", failed: "0"}
      objects:
        - {kind: RayJob, name: example-t1, absent: true}
        - {kind: RayJob, name: example-t2}
  - restartOperator
  - childSucceeds: {kind: RayJob, name: example-t0}
  - childSucceeds: {kind: RayJob, name: example-t2}
  - expect:
      phase: Complete
      outputs: {succeeded: "3", failed: "0", summary: 3 of 3 trials succeeded}

description: A failed evaluation fails the job, which does not train again.
workload:
  metadata:
    annotations: {evaluate.example/entrypoint: python evaluate.py}
  spec: {backoffLimit: 1}
steps:
  - clusterReady
  - driverSucceeds
  - childFails: {message: accuracy is 0.2}
  - expect: {phase: Failed, attempt: 1, message: accuracy is 0.2, outputs: {evaluation: Failed}}

# A batch Job cannot have it, so no cluster is started.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      submitterPodTemplate:
        spec: {restartPolicy: Always, containers: [{name: ray-job-submitter}]}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}}
expect:
  violations:
  - field: spec.submitterPodTemplate.spec.restartPolicy
    message: "must be Never or OnFailure: the submitter runs in a batch Job"

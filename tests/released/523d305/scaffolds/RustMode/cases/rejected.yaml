# Ray never had the job.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  ray: {job: notFound, session: session_1, submit: {rejected: "TypeError: bad metadata"}}
expect:
  plan:
    cluster:
      create: []
    status:
      message: "Ray rejected the job: TypeError: bad metadata"
      phase: Failed
      reason: SubmissionFailed
      retry: newCluster

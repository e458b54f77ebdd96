# Readiness plays no part.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired: {spec: {}}
    live: {}
    headPod: {status: {containerStatuses: [{name: ray-job-submitter, state: {running: {}}}]}}
  ray: {job: {found: {status: RUNNING}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running

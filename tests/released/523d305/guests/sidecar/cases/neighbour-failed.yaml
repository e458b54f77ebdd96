# Only the submitter counts.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster:
    desired: {spec: {}}
    live: {}
    headPod:
      status:
        containerStatuses:
          - name: log-shipper
            state: {terminated: {exitCode: 1}}
          - name: ray-job-submitter
            state: {terminated: {exitCode: 0}}
  ray: {job: {found: {status: SUCCEEDED}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Complete

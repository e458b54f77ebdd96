# The submitter says why.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Running}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train
      state:
        live:
          object: {status: {conditions: [{type: Failed, status: "True"}]}}
          pods:
            - status:
                containerStatuses:
                  - name: main
                    state: {terminated: {exitCode: 1, message: "ValueError: no such folder"}}
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      message: "The submitter failed: exit code 1: ValueError: no such folder"
      phase: Failed
      reason: SubmissionFailed
      retry: newCluster

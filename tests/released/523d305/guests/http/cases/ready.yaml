# The host is asked to submit.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "echo $HOME && exit", metadata: {team: a}}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running
    submit:
      entrypoint: echo $HOME && exit
      metadata:
        team: a

# The termination message reaches the job.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata:
      name: train
      namespace: default
      annotations: {staged.example/command: "./prepare >/dev/termination-log"}
    spec: {}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}, live: {}, ready: true}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train-stage
      state:
        live:
          object: {status: {conditions: [{type: Complete, status: "True"}]}}
          pods:
            - status:
                containerStatuses: [{name: main, state: {terminated: {exitCode: 0, message: "/data/7\n"}}}]
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    status:
      phase: Running
    submit:
      entrypoint: python train.py
      runtime_env:
        env_vars:
          STAGED_DATA: /data/7

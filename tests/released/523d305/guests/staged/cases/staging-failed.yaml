# No cluster is ever paid for.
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
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
  objects:
    - kind: {apiVersion: batch/v1, kind: Job}
      name: train-stage
      state:
        live:
          object: {status: {conditions: [{type: Failed, status: "True"}]}}
          pods:
            - status:
                containerStatuses:
                  - name: main
                    state: {terminated: {exitCode: 2, message: "no such bucket"}}
expect:
  plan:
    cluster: hold
    status:
      message: "Staging failed: exit code 2: no such bucket"
      phase: Failed
      reason: SubmissionFailed
      retry: newCluster

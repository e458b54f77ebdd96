# The cluster is held back.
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
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
expect:
  plan:
    cluster: hold
    objects:
    - object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: train-stage
        spec:
          backoffLimit: 0
          template:
            spec:
              containers:
              - args:
                - eval "$COMMAND"
                command:
                - /bin/bash
                - -c
                - --
                env:
                - name: COMMAND
                  value: ./prepare >/dev/termination-log
                image: rayproject/ray:2.55.0
                name: stage
              restartPolicy: Never
      policy: createOnce
    status:
      message: Staging the job's data.
      phase: Initializing

# Only our own program reads aliases, so a command of the job's own gets the head's envFrom, before its own.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      submitterPodTemplate:
        spec:
          containers: [{name: mine, command: [./submit], envFrom: [{configMapRef: {name: mine}}]}]
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec:
        headGroupSpec:
          template:
            spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
    env: [{name: RAY_AUTH_MODE, value: token}]
    envFrom:
      - secretRef: {name: cloud-keys}
      - {prefix: RAY_AUTH_, configMapRef: {name: auth}}
      - {prefix: DB_, secretRef: {name: database}}

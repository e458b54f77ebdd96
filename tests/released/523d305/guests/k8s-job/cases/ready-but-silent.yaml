# No submitter starts without a session, and Running lets the host time that out.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired: {spec: {}}
    live:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
    ready: true
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
  ray: {job: {unreachable: "2026-01-01T00:10:00Z"}}
expect:
  plan:
    cluster:
      create: []
    laterPods:
    - spec:
        automountServiceAccountToken: false
        containers:
        - image: rayproject/ray:2.55.0
          name: ray-job-submitter
          resources:
            limits:
              cpu: "1"
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 200Mi
        restartPolicy: Never
    status:
      phase: Running

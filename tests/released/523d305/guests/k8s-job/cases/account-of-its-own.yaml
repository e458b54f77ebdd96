# A template's own service account stays, with its token.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      submitterPodTemplate:
        spec: {serviceAccountName: mine, restartPolicy: OnFailure, containers: [{name: mine, command: ["./submit"]}]}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired: {spec: {}}
    live:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec:
        headGroupSpec:
          template:
            spec: {serviceAccountName: ray, containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}
    ready: true
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
  ray: {job: notFound, session: session_1}
expect:
  plan:
    cluster:
      create: []
    objects:
    - object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: train
        spec:
          backoffLimit: 2
          template:
            spec:
              containers:
              - command:
                - ./submit
                env:
                - name: PYTHONUNBUFFERED
                  value: "1"
                - name: RAY_DASHBOARD_ADDRESS
                  value: train-x7k2p-head-svc.default.svc.cluster.local:8265
                - name: RAY_JOB_SUBMISSION_ID
                  value: train-b4n9q
                image: rayproject/ray:2.55.0
                name: mine
              restartPolicy: OnFailure
              serviceAccountName: mine
      policy: createOnce
    status:
      phase: Running

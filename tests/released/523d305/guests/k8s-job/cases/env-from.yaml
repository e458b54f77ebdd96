# Of the head's envFrom, only Ray's auth variables are taken, in the same order.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      submitterPodTemplate:
        spec: {containers: [{name: mine, command: ["./submit"]}]}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired: {spec: {}}
    live:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec:
        headGroupSpec:
          template:
            spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}
    ready: true
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
    env: [{name: RAY_AUTH_MODE, value: token}]
    envFrom:
      - secretRef: {name: cloud-keys}
      - {prefix: RAY_AUTH_, configMapRef: {name: auth}}
      - {prefix: DB_, secretRef: {name: database}}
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
                - name: RAY_AUTH_MODE
                  value: token
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef:
                      key: RAY_AUTH_TOKEN
                      name: cloud-keys
                      optional: true
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    configMapKeyRef:
                      key: TOKEN
                      name: auth
                      optional: true
                - name: RAY_AUTH_TOKEN_PATH
                  valueFrom:
                    secretKeyRef:
                      key: RAY_AUTH_TOKEN_PATH
                      name: cloud-keys
                      optional: true
                - name: RAY_AUTH_TOKEN_PATH
                  valueFrom:
                    configMapKeyRef:
                      key: TOKEN_PATH
                      name: auth
                      optional: true
                - name: RAY_ENABLE_K8S_TOKEN_AUTH
                  valueFrom:
                    secretKeyRef:
                      key: RAY_ENABLE_K8S_TOKEN_AUTH
                      name: cloud-keys
                      optional: true
                image: rayproject/ray:2.55.0
                name: mine
              restartPolicy: Never
      policy: createOnce
    status:
      phase: Running

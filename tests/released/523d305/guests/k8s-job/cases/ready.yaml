# The submitter gets the request as data, the session, and references to the token.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "echo $(date) && echo $$"}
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
    env:
      - name: RAY_AUTH_MODE
        value: token
      - name: RAY_AUTH_TOKEN
        valueFrom: {secretKeyRef: {name: train-x7k2p, key: auth_token}}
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
              automountServiceAccountToken: false
              containers:
              - args:
                - type -P python >/dev/null && exec python -c "$RAYPRISM_PROGRAM"; exec python3 -c "$RAYPRISM_PROGRAM"
                command:
                - /bin/bash
                - -c
                - --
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
                      key: auth_token
                      name: train-x7k2p
                - name: RAYPRISM_SESSION
                  value: session_1
                - name: RAYPRISM_REQUEST_0
                  value: "{\"entrypoint\":\"echo \\u0024(date) && echo \\u0024\\u0024\"}"
                - name: RAYPRISM_PROGRAM
                  value: <12918 bytes, sha256:51c343ceeadcf520>
                image: rayproject/ray:2.55.0
                name: ray-job-submitter
                resources:
                  limits:
                    cpu: "1"
                    memory: 1Gi
                  requests:
                    cpu: 500m
                    memory: 200Mi
              restartPolicy: Never
      policy: createOnce
    status:
      phase: Running

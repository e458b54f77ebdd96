# The job is allowed, and gets the team's variable.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      rayClusterSpec:
        workerGroupSpecs:
          - replicas: 2
            template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: "2"}}}]}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired: {spec: {}}
    live:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
    ready: true
  config: {team: vision, maxGpus: 4}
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
                - name: RAYPRISM_SESSION
                  value: session_1
                - name: RAYPRISM_REQUEST_0
                  value: "{\"entrypoint\":\"python train.py\",\"runtime_env\":{\"env_vars\":{\"TEAM\":\"vision\"}}}"
                - name: RAYPRISM_PROGRAM
                  value: <6382 bytes, sha256:4fe5a1c8057ca258>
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

# It may settle for the minimum.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec:
        headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}
        enableInTreeAutoscaling: true
    desiredWorkers: 4
    minWorkers: 1
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 9000
    shell: [/bin/bash, "-c", "--"]
expect:
  plan:
    cluster:
      create:
      - op: add
        path: /spec/headGroupSpec/template/spec/containers/-
        value:
          args:
          - type -P python >/dev/null && exec python -c "$RAYPRISM_PROGRAM"; exec python3 -c "$RAYPRISM_PROGRAM"
          command:
          - /bin/bash
          - -c
          - --
          env:
          - name: RAYPRISM_WORKERS
            value: "4"
          - name: RAYPRISM_MIN_WORKERS
            value: "1"
          - name: PYTHONUNBUFFERED
            value: "1"
          - name: RAY_DASHBOARD_ADDRESS
            value: 127.0.0.1:9000
          - name: RAY_JOB_SUBMISSION_ID
            value: train-b4n9q
          - name: RAYPRISM_REQUEST_0
            value: "{\"entrypoint\":\"python train.py\"}"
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
      - op: add
        path: /spec/headGroupSpec/template/spec/restartPolicy
        value: Never
      - op: add
        path: /metadata/annotations/ray.io~1disable-provisioned-head-restart
        value: "true"
      - op: add
        path: /metadata/annotations/rayprism.dev~1head-runs-once
        value: "true"
    status:
      phase: Initializing

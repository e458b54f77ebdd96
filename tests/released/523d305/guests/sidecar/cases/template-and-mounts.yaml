# The template's first container, with the head's mounts. Its nodeSelector has no Pod to apply to.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default, annotations: {rayprism.dev/startWhen: MinWorkers}}
    spec:
      submitterPodTemplate:
        spec:
          nodeSelector: {pool: small}
          volumes: [{name: own, emptyDir: {}}]
          containers: [{name: any, image: slim, resources: {limits: {memory: 1Gi}}, volumeMounts: [{name: own, mountPath: /own}]}]
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec:
        headGroupSpec:
          template:
            spec:
              volumes: [{name: code, configMap: {name: code}}]
              containers:
                - name: ray
                  image: "rayproject/ray:2.55.0"
                  env: [{name: TEAM, value: vision}, {name: OTHER, value: x}]
                  volumeMounts:
                    - {name: code, mountPath: /code, readOnly: true}
                    - {name: code, mountPath: /team, subPathExpr: $(TEAM)}
                    - {name: code, mountPath: /imported, subPathExpr: $(IMPORTED)}
    desiredWorkers: 4
    minWorkers: 1
  access: {port: 8265, shell: [/bin/bash, "-c", "--"]}
expect:
  plan:
    cluster:
      create:
      - op: add
        path: /spec/headGroupSpec/template/spec/volumes
        value:
        - configMap:
            name: code
          name: code
        - emptyDir: {}
          name: own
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
          - name: TEAM
            value: vision
          - name: RAYPRISM_WORKERS
            value: "1"
          - name: PYTHONUNBUFFERED
            value: "1"
          - name: RAY_DASHBOARD_ADDRESS
            value: 127.0.0.1:8265
          - name: RAY_JOB_SUBMISSION_ID
            value: train-b4n9q
          - name: RAYPRISM_REQUEST_0
            value: "{\"entrypoint\":\"python train.py\"}"
          - name: RAYPRISM_PROGRAM
            value: <12918 bytes, sha256:51c343ceeadcf520>
          image: slim
          name: ray-job-submitter
          resources:
            limits:
              memory: 1Gi
          volumeMounts:
          - mountPath: /own
            name: own
          - mountPath: /code
            name: code
            readOnly: true
          - mountPath: /team
            name: code
            subPathExpr: $(TEAM)
      - op: add
        path: /spec/headGroupSpec/template/spec/restartPolicy
        value: Never
      - op: add
        path: /metadata/annotations/ray.io~1disable-provisioned-head-restart
        value: "true"
      - op: add
        path: /metadata/annotations/rayprism.dev~1head-runs-once
        value: "true"
    events:
    - message: "The submitter runs in the head Pod, and takes only the first container, the volumes and the pull secrets of submitterPodTemplate. These go unused, in whole or in part: nodeSelector."
      reason: SubmitterTemplate
      warning: true
    status:
      phase: Initializing

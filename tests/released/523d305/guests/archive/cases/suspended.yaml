# The teardown waits for the archiver.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job: {metadata: {name: train, namespace: default}, spec: {}}
  request: {entrypoint: "python train.py"}
  attempt:
    number: 1
    jobId: train-b4n9q
    phase: Running
    ending: {cause: suspend, since: "2026-01-01T00:10:00Z"}
  cluster:
    desired: {spec: {}}
    live:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
    ready: true
  config: {volume: {persistentVolumeClaim: {claimName: logs}}}
  access:
    address: "train-x7k2p-head-svc.default.svc.cluster.local:8265"
    port: 8265
    shell: [/bin/bash, "-c", "--"]
  ray: {job: {found: {status: RUNNING}}, session: session_1}
expect:
  plan:
    cluster:
      create: []
    holdTeardown: true
    objects:
    - object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: train-archive
        spec:
          backoffLimit: 1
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
                - name: RAYPRISM_SAVE_LOG
                  value: /archive/train-b4n9q.log
                - name: RAYPRISM_PROGRAM
                  value: <12918 bytes, sha256:51c343ceeadcf520>
                image: rayproject/ray:2.55.0
                name: archive
                volumeMounts:
                - mountPath: /archive
                  name: archive
              restartPolicy: Never
              volumes:
              - name: archive
                persistentVolumeClaim:
                  claimName: logs
      policy: createOnce
    status:
      phase: Running

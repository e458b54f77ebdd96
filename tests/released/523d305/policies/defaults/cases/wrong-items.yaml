# Each is named.
config:
  env: [{name: THREADS, value: 4}]
  volumeMounts: [{name: absent, mountPath: /data}]
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    clusterSelector: {ray.io/cluster: shared}
expect:
  violations:
  - field: config.env[0].value
    message: must be a string; put it in quotes
  - field: config.volumeMounts[0].name
    message: must be the name of one of config.volumes

# One Pod cannot have two volumes of one name, or mount one that it lacks, and Kueue would not count these GPUs.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default, labels: {kueue.x-k8s.io/queue-name: team}}
    spec:
      submitterPodTemplate:
        spec:
          volumes: [{name: code, emptyDir: {}}]
          containers: [{name: any, resources: {limits: {nvidia.com/gpu: 8}}, volumeMounts: [{name: absent, mountPath: /absent}]}]
      rayClusterSpec: {headGroupSpec: {template: {spec: {volumes: [{name: code, configMap: {name: code}}]}}}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
expect:
  violations:
  - field: spec.submitterPodTemplate.spec.containers[0].resources
    message: cannot be set under Kueue, which counts only the default for a sidecar
  - field: spec.submitterPodTemplate.spec.volumes[0].name
    message: is the name of another volume, which the head has
  - field: spec.submitterPodTemplate.spec.containers[0].volumeMounts[0].name
    message: names no volume, here or in the head

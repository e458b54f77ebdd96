# Nor can it have any of these.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      submitterConfig: {backoffLimit: -1}
      submitterPodTemplate:
        spec:
          activeDeadlineSeconds: 0
          containers: [{name: submit}, {name: Log_Shipper, image: shipper}]
          initContainers: [{name: submit}]
          ephemeralContainers: [{name: debug, image: busybox}]
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster: {desired: {spec: {}}}
expect:
  violations:
  - field: spec.submitterPodTemplate.spec.activeDeadlineSeconds
    message: must be positive
  - field: spec.submitterPodTemplate.spec.ephemeralContainers
    message: cannot be in a template
  - field: spec.submitterPodTemplate.spec.containers[1].name
    message: must be 1 to 63 lower-case letters, digits and inner dashes
  - field: spec.submitterPodTemplate.spec.initContainers[0].name
    message: is the name of another container
  - field: spec.submitterPodTemplate.spec.initContainers[0].image
    message: is required
  - field: spec.submitterConfig.backoffLimit
    message: must not be negative

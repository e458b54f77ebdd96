# Each of these is about a submitter Pod, or would run the job twice.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      clusterSelector: {ray.io/cluster: shared}
      submitterConfig: {backoffLimit: 1}
      rayClusterSpec:
        headGroupSpec:
          template:
            spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}], restartPolicy: Always}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
expect:
  violations:
  - field: spec.clusterSelector
    message: "cannot be used: the submitter runs in the head Pod"
  - field: spec.submitterConfig
    message: "cannot be used: the submitter runs in the head Pod"
  - field: spec.rayClusterSpec.headGroupSpec.template.spec.restartPolicy
    message: must be Never, or the job could run twice

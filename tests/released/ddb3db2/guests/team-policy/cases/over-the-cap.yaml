# The job is refused.
snapshot:
  now: "2026-01-01T00:10:00Z"
  job:
    metadata: {name: train, namespace: default}
    spec:
      rayClusterSpec:
        workerGroupSpecs:
          - replicas: 3
            template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: "2"}}}]}}
  request: {entrypoint: "python train.py"}
  attempt: {number: 1, jobId: train-b4n9q, phase: Initializing}
  cluster:
    desired:
      metadata: {name: train-x7k2p, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.55.0"}]}}}}
  config: {maxGpus: 4}
expect:
  violations:
  - field: spec.rayClusterSpec
    message: may grow to 6 GPUs; the cap is 4

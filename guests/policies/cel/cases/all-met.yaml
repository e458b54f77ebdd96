# Each variable can be read.
config:
  rules:
    - expression: totals.workers <= 8
      message: Use at most 8 workers
    - expression: has(owner.metadata.labels.team)
      message: Add the label team
    - expression: request.entrypoint.startsWith("python")
      message: Run Python
    - expression: size(cluster.spec.workerGroupSpecs) == 1
      message: Use one group
    - expression: pods.all(p, p.containers.all(c, c.image.matches(r":\d+\.\d+\.\d+$")))
      message: Pin each image
    - expression: templates.all(t, !t.spec.?hostNetwork.orValue(false))
      message: Leave hostNetwork off
    - expression: namespaceObject.labels.tier.lowerAscii() == "gold"
      message: Use a gold namespace
namespace: {name: vision, labels: {tier: Gold}}
templates:
  - spec: {containers: [{name: submitter, image: "rayproject/ray:2.55.0"}]}
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train, labels: {team: vision}}
  spec:
    entrypoint: python train.py
    backoffLimit: 2
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
      workerGroupSpecs:
        - groupName: small
          replicas: 4
          template:
            spec:
              containers:
                - name: ray
                  image: rayproject/ray:2.55.0
                  resources: {limits: {cpu: 500m, memory: 1Gi}}
expect:
  violations: []

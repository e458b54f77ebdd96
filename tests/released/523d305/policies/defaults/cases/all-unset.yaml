# The head and the submitter get each default.
config:
  env: [{name: TEAM, value: vision}]
  labels: {example.com/cost-center: research}
  annotations: {note: hello}
  nodeSelector: {pool: ray}
  tolerations: [{key: dedicated, value: ray, effect: NoSchedule}]
  volumes: [{name: scratch, emptyDir: {}}]
  volumeMounts: [{name: scratch, mountPath: /scratch}]
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 60
resource:
  apiVersion: ray.io/v1
  kind: RayJob
  metadata: {name: train}
  spec:
    entrypoint: python train.py
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        template:
          spec:
            containers: [{name: ray, image: "rayproject/ray:2.55.0"}]
templates:
  - spec:
      containers: [{name: submitter, image: ray}]
expect:
  changes:
    spec.activeDeadlineSeconds: 3600
    spec.rayClusterSpec.headGroupSpec.template.metadata.annotations.note: hello
    spec.rayClusterSpec.headGroupSpec.template.metadata.labels.example.com/cost-center: research
    "spec.rayClusterSpec.headGroupSpec.template.spec.containers[ray].env[TEAM]":
      name: TEAM
      value: vision
    "spec.rayClusterSpec.headGroupSpec.template.spec.containers[ray].volumeMounts[scratch]":
      mountPath: /scratch
      name: scratch
    spec.rayClusterSpec.headGroupSpec.template.spec.nodeSelector.pool: ray
    "spec.rayClusterSpec.headGroupSpec.template.spec.tolerations[0]":
      effect: NoSchedule
      key: dedicated
      value: ray
    "spec.rayClusterSpec.headGroupSpec.template.spec.volumes[scratch]":
      emptyDir: {}
      name: scratch
    spec.ttlSecondsAfterFinished: 60
    submitter.metadata.annotations.note: hello
    submitter.metadata.labels.example.com/cost-center: research
    "submitter.spec.containers[submitter].env[TEAM]":
      name: TEAM
      value: vision
    "submitter.spec.containers[submitter].volumeMounts[scratch]":
      mountPath: /scratch
      name: scratch
    submitter.spec.nodeSelector.pool: ray
    "submitter.spec.tolerations[0]":
      effect: NoSchedule
      key: dedicated
      value: ray
    "submitter.spec.volumes[scratch]":
      emptyDir: {}
      name: scratch
  violations: []

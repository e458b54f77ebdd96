# What `validate` asks for is looked up, and reaches it.
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: quota, namespace: default}, data: {gpus: "4"}}
resource:
  apiVersion: ray.io/v1
  kind: RayCluster
  metadata: {name: train, namespace: default, labels: {probe: lookups}}
  spec:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: ray}]
expect:
  violations:
  - field: spec
    message: the quota is 4

# KubeRay exits after two minutes unless it can list this kind. No trial makes one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rayservices.ray.io
spec:
  group: ray.io
  scope: Namespaced
  names: {kind: RayService, plural: rayservices}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}

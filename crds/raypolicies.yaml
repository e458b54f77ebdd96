---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: raypolicies.rayprism.dev
spec:
  group: rayprism.dev
  names:
    categories:
    - rayprism
    kind: RayPolicy
    listKind: RayPolicyList
    plural: raypolicies
    singular: raypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.guest
      name: guest
      type: string
    - jsonPath: .spec.action
      name: action
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: ready
      type: string
    - jsonPath: .status.violations
      name: violations
      type: integer
    - jsonPath: .status.conditions[?(@.status=="False")].reason
      name: problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: age
      type: date
    - jsonPath: .spec.order
      name: order
      priority: 1
      type: integer
    - jsonPath: .status.revision
      name: revision
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A rule for every Ray workload, as a WebAssembly component.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A rule for every Ray workload, as a WebAssembly component.
            properties:
              action:
                default: Enforce
                description: Enforce mutates and refuses. Warn gives an event and a warning from kubectl. Audit shows only in status and metrics.
                enum:
                - Enforce
                - Warn
                - Audit
                type: string
              config:
                description: Settings that the guest receives with every call.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              failurePolicy:
                default: Fail
                description: While the guest is broken, Fail makes new work wait, and Ignore lets it start.
                enum:
                - Fail
                - Ignore
                type: string
              limits:
                description: Bounds on each call.
                properties:
                  compileSeconds:
                    description: The time to compile the component. The default is 120.
                    format: int32
                    maximum: 3600
                    minimum: 1
                    type: integer
                  fuel:
                    description: Roughly the instructions of one call. The default is 1000000000.
                    format: int64
                    minimum: 1
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The guest's memory. The default is 64Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  moduleSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The size of the component. The default is 64Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  planObjects:
                    description: The objects in one plan, or the violations from a policy that are kept. The default is 64.
                    format: int32
                    minimum: 0
                    type: integer
                  planSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The size of one answer, such as a plan. The default is 4Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  timeoutMilliseconds:
                    description: The time of one call. The default is 2000.
                    format: int32
                    maximum: 60000
                    minimum: 1
                    type: integer
                type: object
              namespaceSelector:
                description: The namespaces whose workloads it covers. The default is all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              objectSelector:
                description: The labels of the workloads that it covers. Their authors choose those, and so can opt out.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              order:
                description: Policies mutate from the lowest order to the highest, and then by name.
                format: int32
                type: integer
              source:
                description: Where the component comes from.
                maxProperties: 1
                minProperties: 1
                properties:
                  builtin:
                    description: The name of a guest that is built into the operator.
                    type: string
                  configMap:
                    description: A ConfigMap that holds the component, plain or gzipped.
                    properties:
                      key:
                        description: The key in its `binaryData`. The default is `mode.wasm`, or for a policy `policy.wasm`.
                        type: string
                      name:
                        description: The ConfigMap's name, in the operator's namespace.
                        type: string
                    required:
                    - name
                    type: object
                  file:
                    description: A path in the operator's Pod.
                    type: string
                  oci:
                    description: An artifact in an OCI registry.
                    properties:
                      digest:
                        description: The digest that the component must have, as `inspect` prints it.
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      insecure:
                        description: Reaches the registry over plain HTTP.
                        type: boolean
                      pullSecret:
                        description: A Secret of type `kubernetes.io/dockerconfigjson`, in the operator's namespace.
                        type: string
                      reference:
                        description: Such as `registry.example.com/modes/staged:1.0`. A tag is resolved whenever the spec changes.
                        type: string
                    required:
                    - reference
                    type: object
                type: object
            required:
            - source
            type: object
          status:
            description: What a policy serves now, and which workloads break it.
            properties:
              conditions:
                description: "`Ready`: the spec as it stands has loaded. `Serving`: some revision is in force. `Healthy`: its calls succeed."
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Which aspect this is.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              digest:
                description: The component's digest.
                type: string
              guest:
                description: The name that its guest reports.
                type: string
              observedGeneration:
                description: The generation of the spec that this describes.
                format: int64
                type: integer
              revision:
                description: The revision that is in force, derived from its component and its config.
                type: string
              version:
                description: The version that its guest reports.
                type: string
              violations:
                default: 0
                description: How many unfinished workloads break it, those that it has refused included.
                format: int32
                type: integer
              violators:
                description: The first 20 of them. `rayprism policy audit` lists all.
                items:
                  properties:
                    field:
                      description: The field of its first violation.
                      type: string
                    kind:
                      description: RayJob, RayCluster, RayService or RayClusterPool.
                      type: string
                    message:
                      description: What is wrong with that field.
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                    namespace:
                      description: The workload's namespace.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

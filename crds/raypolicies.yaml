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
        description: A rule that can change, deny or supervise any Ray workload. Its code is a WebAssembly component, called the guest.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A rule that can change, deny or supervise any Ray workload. Its code is a WebAssembly component, called the guest.
            properties:
              action:
                default: Enforce
                description: |-
                  `Enforce` changes and denies workloads. `Warn` only gives an event and a warning from kubectl. `Audit` only
                  counts violations in the policy's status and in metrics.
                enum:
                - Enforce
                - Warn
                - Audit
                type: string
              allowedKinds:
                description: The kinds of objects that the guest may create. The default is none.
                items:
                  description: A Kubernetes kind, with its API version.
                  properties:
                    apiVersion:
                      description: The group and version, such as `batch/v1`.
                      type: string
                    kind:
                      description: The kind's name, such as `Job`.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              config:
                description: Settings that the guest receives with every call.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              endpoints:
                description: The servers that the guest may have the operator call.
                items:
                  properties:
                    name:
                      description: The name by which the guest calls it.
                      type: string
                    secretName:
                      description: |-
                        A Secret in the operator's namespace. Its keys may be `url`, `token` for a bearer token, `username` and
                        `password`, `ca.crt`, and `header.NAME` for any other header.
                      type: string
                    url:
                      description: The `http` or `https` URL to which each call's path is added. Leave it out if the Secret has it.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              failurePolicy:
                default: Fail
                description: "What happens while the guest is broken: with `Fail` new workloads wait, and with `Ignore` they start."
                enum:
                - Fail
                - Ignore
                type: string
              limits:
                description: Limits on the guest's size, memory and time.
                properties:
                  compileSeconds:
                    description: How many seconds compiling the component may take. The default is 120.
                    format: int32
                    maximum: 3600
                    minimum: 1
                    type: integer
                  fuel:
                    description: Roughly how many instructions one call may run. The default is 1000000000.
                    format: int64
                    minimum: 1
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The most memory that the guest may use. The default is 64Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  moduleSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The largest size that the component may have. The default is 64Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  planObjects:
                    description: |-
                      For a mode, the most objects that one plan may have. For a policy, the most objects in one answer, and the
                      most violations that are kept. The default is 64.
                    format: int32
                    minimum: 0
                    type: integer
                  planSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: The largest answer that one call may give. The default is 4Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  timeoutMilliseconds:
                    description: How many milliseconds one call may take. The default is 2000.
                    format: int32
                    maximum: 60000
                    minimum: 1
                    type: integer
                type: object
              namespaceSelector:
                description: The namespaces whose workloads the policy applies to. The default is all.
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
                description: |-
                  The labels of the workloads that the policy applies to. A workload's author chooses its labels, and so can opt
                  out.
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
                description: Policies change a workload one after another, from the lowest order to the highest, and then by name.
                format: int32
                type: integer
              readableKinds:
                description: The kinds of objects that the guest may look up. The operator needs the rights to list and watch them.
                items:
                  properties:
                    apiVersion:
                      description: The group and version, such as `v1` or `ray.io/v1`.
                      type: string
                    kind:
                      description: The kind's name, such as `ConfigMap`.
                      type: string
                    namespaces:
                      description: The namespaces in which the guest may look, or `*` for all. The default is only the workload's own.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - apiVersion
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
                    description: The path of the component in the operator's Pod.
                    type: string
                  oci:
                    description: An artifact in an OCI registry.
                    properties:
                      digest:
                        description: The digest that the component must have, as `rayprism mode inspect` or `rayprism policy inspect` prints it.
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      insecure:
                        description: If true, the registry is reached over plain HTTP.
                        type: boolean
                      pullSecret:
                        description: A Secret of type `kubernetes.io/dockerconfigjson`, in the operator's namespace.
                        type: string
                      reference:
                        description: |-
                          The artifact's name, such as `registry.example.com/modes/staged:1.0`. A tag is resolved whenever the spec
                          changes.
                        type: string
                    required:
                    - reference
                    type: object
                type: object
            required:
            - source
            type: object
          status:
            description: The revision that is in force, and the workloads that violate the policy.
            properties:
              conditions:
                description: |-
                  `Ready`: the current spec has loaded. `Serving`: some revision is in force. `Healthy`: calls to the guest
                  succeed.
                items:
                  description: One aspect of a resource's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause of the status, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` that the operator saw when it wrote this.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause of the status, in one word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The condition's name, such as `Ready`.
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
                description: The name that the guest reports.
                type: string
              observedGeneration:
                description: The `metadata.generation` that the operator saw when it wrote this.
                format: int64
                type: integer
              revision:
                description: The revision that is in force, derived from its component and its config.
                type: string
              version:
                description: The version that the guest reports.
                type: string
              violations:
                default: 0
                description: How many unfinished workloads violate the policy, including those that it has denied.
                format: int32
                type: integer
              violators:
                description: The first 20 workloads that violate the policy. `rayprism policy audit` lists all of them.
                items:
                  properties:
                    field:
                      description: The field of the workload's first violation.
                      type: string
                    kind:
                      description: RayJob, RayCluster, RayService or RayClusterPool.
                      type: string
                    message:
                      description: What is wrong with the field.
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

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: submissionmodes.rayprism.dev
spec:
  group: rayprism.dev
  names:
    categories:
    - rayprism
    kind: SubmissionMode
    listKind: SubmissionModeList
    plural: submissionmodes
    singular: submissionmode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: mode
      type: string
    - jsonPath: .status.version
      name: version
      type: string
    - jsonPath: .status.revision
      name: revision
      type: string
    - jsonPath: .status.canaryRevision
      name: canary
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: reason
      type: string
    - jsonPath: .status.jobs
      name: jobs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A way to submit and follow Ray jobs, as a WebAssembly component.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A way to submit and follow Ray jobs, as a WebAssembly component.
            properties:
              allowedKinds:
                description: The kinds that its plans may hold. The default is Job, ConfigMap and Service.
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
              canary:
                description: A second version, for some of the jobs. It stops itself if its guest faults, or its attempts fail clearly more often.
                properties:
                  config:
                    description: Its settings. The default is the mode's.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  percent:
                    description: The share of jobs that get it, chosen by their UID.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  selector:
                    description: Jobs with these labels get it. With `percent` too, that share of them does.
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
                  source:
                    description: Where the second component comes from.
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
                x-kubernetes-validations:
                - message: set percent, selector or both
                  rule: has(self.percent) || has(self.selector)
              config:
                description: Settings that the guest receives with every call. A change makes a new revision.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              disabled:
                description: Forbids new attempts in this mode, in those namespaces.
                type: boolean
              gracePeriodSeconds:
                description: How long the guest may hold up the teardown of an attempt.
                format: int32
                maximum: 3600
                minimum: 0
                type: integer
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
              mode:
                description: The value of a RayJob's `spec.submissionMode` that this serves. A built-in mode's name replaces that mode.
                maxLength: 63
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: mode cannot be changed
                  rule: self == oldSelf
              namespaceSelector:
                description: The namespaces whose jobs it serves. The default is all.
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
              priority:
                description: Of several that serve one mode in one namespace, the highest wins; then the first by name.
                format: int32
                type: integer
              source:
                description: Where the component comes from. Only a disabled mode may go without.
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
            - mode
            type: object
            x-kubernetes-validations:
            - message: set source, or disabled
              rule: has(self.source) || (has(self.disabled) && self.disabled)
          status:
            description: What a mode serves now, and what it keeps for running jobs.
            properties:
              canaryRevision:
                description: The revision that the canary's share gets.
                type: string
              conditions:
                description: "`Ready`: the spec as it stands has loaded. `Serving`: some revision takes new jobs. `CanaryStopped`: the canary takes none."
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
              jobs:
                default: 0
                description: Unfinished jobs, over all revisions.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this describes.
                format: int64
                type: integer
              previousRevision:
                description: The revision that served before `revision`. It is kept for `rayprism mode rollback`.
                type: string
              revision:
                description: The revision that new attempts get.
                type: string
              revisions:
                description: Every revision that serves, or that an unfinished job is pinned to.
                items:
                  properties:
                    digest:
                      description: The component's digest.
                      type: string
                    guest:
                      description: The name that its guest reports.
                      type: string
                    jobs:
                      default: 0
                      description: Unfinished jobs that are pinned to it.
                      format: int32
                      type: integer
                    name:
                      description: The revision's name, derived from its component and its config.
                      type: string
                    version:
                      description: The version that its guest reports.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stoppedCanary:
                description: A hash of the canary that has stopped itself. Any other takes jobs again.
                type: string
              version:
                description: The version that its guest reports.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

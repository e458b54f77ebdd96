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
        description: A way to submit and follow Ray jobs. Its code is a WebAssembly component, called the guest.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A way to submit and follow Ray jobs. Its code is a WebAssembly component, called the guest.
            properties:
              allowedKinds:
                description: The kinds of objects that the guest may create. The default is Job, ConfigMap and Service.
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
                description: |-
                  A second version to try on some of the jobs. It is stopped if its guest faults, or if its attempts fail clearly
                  more often than the others.
                properties:
                  config:
                    description: The canary's settings. The default is the mode's `config`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  percent:
                    description: The percentage of jobs that get the canary. They are chosen by their UID.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  selector:
                    description: Jobs with these labels get the canary. If `percent` is set too, only that share of them does.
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
                x-kubernetes-validations:
                - message: set percent, selector or both
                  rule: has(self.percent) || has(self.selector)
              config:
                description: |-
                  Settings that the guest receives with every call. A revision is a component with its settings, so a change makes
                  a new one.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              disabled:
                description: If true, no new attempt starts in this mode in the selected namespaces.
                type: boolean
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
              gracePeriodSeconds:
                description: |-
                  How many seconds the guest may keep an attempt's cluster after the attempt has ended, for a last step of its
                  own. The default is what the guest asks for, if anything.
                format: int32
                maximum: 3600
                minimum: 0
                type: integer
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
              mode:
                description: |-
                  The name by which RayJobs choose this mode in `spec.submissionMode`. The name of a built-in mode replaces that
                  mode.
                maxLength: 63
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: mode cannot be changed
                  rule: self == oldSelf
              namespaceSelector:
                description: The namespaces whose jobs may use this mode. The default is all.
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
                description: |-
                  If several SubmissionModes have the same `mode` in a namespace, the highest priority wins, and then the first
                  name.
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
                description: Where the component comes from. It is required, unless the mode is disabled.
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
            - mode
            type: object
            x-kubernetes-validations:
            - message: set source, or disabled
              rule: has(self.source) || (has(self.disabled) && self.disabled)
          status:
            description: The revision that new jobs get, and the revisions that running jobs still use.
            properties:
              canaryRevision:
                description: The canary's revision.
                type: string
              conditions:
                description: |-
                  `Ready`: the current spec has loaded. `Serving`: some revision takes new jobs. `CanaryStopped`: the canary takes
                  none.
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
              jobs:
                default: 0
                description: The number of unfinished jobs, over all revisions.
                format: int32
                type: integer
              observedGeneration:
                description: The `metadata.generation` that the operator saw when it wrote this.
                format: int64
                type: integer
              previousRevision:
                description: The revision that served before `revision`. It is kept for `rayprism mode rollback`.
                type: string
              revision:
                description: The revision that new attempts get.
                type: string
              revisions:
                description: Every revision that takes new jobs, or that an unfinished job still uses.
                items:
                  properties:
                    digest:
                      description: The component's digest.
                      type: string
                    guest:
                      description: The name that the guest reports.
                      type: string
                    jobs:
                      default: 0
                      description: The number of unfinished jobs that use this revision.
                      format: int32
                      type: integer
                    name:
                      description: The revision's name, derived from its component and its config.
                      type: string
                    version:
                      description: The version that the guest reports.
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stoppedCanary:
                description: A hash of the canary that was stopped. Change `spec.canary` to give it jobs again.
                type: string
              version:
                description: The version that the guest reports.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

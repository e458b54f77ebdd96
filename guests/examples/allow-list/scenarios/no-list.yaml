description: Without the ConfigMap nothing runs, and the message says why.
config: {namespace: platform, name: allowed}
steps:
  - expect: {phase: ValidationFailed, message: the ConfigMap platform/allowed does not exist, cluster: absent}

description: The trials must be a JSON array of strings.
workload:
  metadata:
    annotations: {sweep.example/trials: "[1, 2]"}
steps:
  - expect: {phase: ValidationFailed, message: must be a JSON array, cluster: absent}

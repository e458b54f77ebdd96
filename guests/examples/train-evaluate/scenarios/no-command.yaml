description: A job needs the annotation.
steps:
  - expect: {phase: ValidationFailed, message: "must hold the evaluation's command", cluster: absent}

description: A job's end is reported once, even after a restart of the operator.
steps:
  - clusterReady
  - driverStarts
  - expect: {phase: Running, calls: []}
  - driverSucceeds
  - expect: {phase: Complete, outputs: {notified: null}}
  - answerCall: {key: ended}
  - restartOperator
  - wait: 10m
  - expect:
      outputs: {notified: "true"}
      calls:
        - {key: ended, endpoint: hook, method: POST, times: 1}
        - body: {job: example, namespace: default, phase: Complete, cause: ""}

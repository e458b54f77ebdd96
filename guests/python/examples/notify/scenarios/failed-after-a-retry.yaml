description: An attempt that is retried is no end, and a hook that is down gets the call again.
workload:
  spec: {backoffLimit: 1}
steps:
  - clusterReady
  - driverFails
  - wait: 5m
  - expect: {attempt: 2, calls: []}
  - clusterReady
  - driverFails
  - answerCall: {key: ended, status: 503}
  - expect: {phase: Failed, outputs: {notified: null}}
  - wait: 1m
  - answerCall: {key: ended}
  - expect:
      outputs: {notified: "true"}
      calls:
        - {key: ended, body: {phase: Failed}, times: 2}

description: A hook that refuses the call is not asked again, and the job gets a warning.
steps:
  - clusterReady
  - driverSucceeds
  - answerCall: {key: ended, status: 404}
  - wait: 1h
  - expect:
      calls: [{key: ended, times: 1}]
      events: [{reason: NotificationRefused, message: "404", warning: true, times: 1}]

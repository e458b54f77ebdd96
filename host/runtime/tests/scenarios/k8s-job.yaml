description: The submitter's Job ends well whatever the driver does, and a lost head costs an attempt.
workload:
  spec: {backoffLimit: 2, shutdownAfterJobFinishes: true, ttlSecondsAfterFinished: 30}
steps:
  - expect: {phase: Initializing, objects: [{kind: Job, name: example, absent: true}]}
  - clusterReady
  - expect:
      phase: Running
      workload: {status: {jobStatus: PENDING}}
      objects: [{kind: Job, name: example, has: {status: {active: 1}}}]
  - driverFails: {exitCode: 2, message: "ValueError: no data"}
  - expect: {phase: Initializing, attempt: 2, failed: 1}
  - clusterReady
  - driverStarts
  - evictPod: {role: head}
  - expect: {phase: Initializing, attempt: 3, failed: 2}
  - clusterReady
  - driverStarts
  - killPod: {group: workers}
  - restartOperator
  - wait: 1h
  - expect: {phase: Running, attempt: 3}
  - driverSucceeds
  - expect:
      phase: Complete
      cluster: present
      objects: [{kind: Job, name: example, has: {status: {succeeded: 1}}}]
  - wait: 31s
  - expect: {cluster: absent}

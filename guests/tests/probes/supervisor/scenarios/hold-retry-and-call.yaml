description: A lookup holds the job, an eviction is retried for free with a patch, and an answer becomes an output.
workload:
  metadata: {labels: {probe: story}}
steps:
  - expect: {phase: Pending, message: There is no quota., cluster: absent}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: quota}}
  - clusterReady
  - driverStarts
  - evictPod: {role: head}
  - wait: 10m
  - expect:
      attempt: 2
      failed: 0
      cluster: {spec: {headGroupSpec: {template: {metadata: {labels: {retried: "yes"}}}}}}
  - clusterReady
  - driverSucceeds
  - answerCall: {key: ended, body: {ticket: T-7}}
  - expect:
      outputs: {ticket: T-7}
      calls: [{key: ended, endpoint: hook, body: {retries: 1}, times: 1}]

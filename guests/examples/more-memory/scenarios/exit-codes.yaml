description: A listed exit code ends the job, and any other is retried as it would be without the policy.
config: {failOnExitCodes: [42]}
workload:
  spec: {backoffLimit: 3}
steps:
  - clusterReady
  - driverFails: {exitCode: 1}
  - expect:
      attempt: 2
      cluster: {spec: {headGroupSpec: {template: {spec: {containers: [{resources: {limits: {memory: 2Gi}}}]}}}}}
  - clusterReady
  - driverFails: {exitCode: 42}
  - expect: {phase: Failed, attempt: 2}

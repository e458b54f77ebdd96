description: Each attempt that runs out of memory gets twice as much, and counts.
workload:
  spec: {backoffLimit: 2}
steps:
  - clusterReady
  - driverStarts
  - killPod: {group: workers}
  - driverFails
  - expect:
      attempt: 2
      failed: 1
      cluster:
        spec:
          headGroupSpec: {template: {spec: {containers: [{resources: {limits: {memory: 4Gi}}}]}}}
          workerGroupSpecs: [{template: {spec: {containers: [{resources: {limits: {memory: 4Gi}}}]}}}]
  - clusterReady
  - driverFails: {exitCode: 137}
  - expect:
      attempt: 3
      failed: 2
      cluster: {spec: {headGroupSpec: {template: {spec: {containers: [{resources: {limits: {memory: 8Gi}}}]}}}}}
  - clusterReady
  - driverSucceeds
  - expect: {phase: Complete}

description: The head has the volume in InteractiveMode.
workload:
  metadata:
    annotations: {checkpoint.example/size: 1Gi}
  spec: {submissionMode: InteractiveMode}
steps:
  - expect:
      objects: [{kind: PersistentVolumeClaim, name: example-checkpoints}]
      cluster:
        spec:
          headGroupSpec:
            template:
              spec:
                volumes: [{name: checkpoint-volume, persistentVolumeClaim: {claimName: example-checkpoints}}]
                containers:
                  - name: ray-head
                    env: [{name: CHECKPOINT_DIR, value: /checkpoints}]
                    volumeMounts: [{name: checkpoint-volume, mountPath: /checkpoints}]
  - clusterReady
  - userSubmits
  - driverSucceeds
  - expect: {phase: Complete}

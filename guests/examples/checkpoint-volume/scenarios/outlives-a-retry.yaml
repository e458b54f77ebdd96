description: The claim stays through a retry, and each cluster mounts it.
config: {storageClassName: shared}
workload:
  metadata:
    annotations: {checkpoint.example/size: 10Gi}
  spec: {backoffLimit: 1}
steps:
  - expect:
      phase: Initializing
      objects:
        - kind: PersistentVolumeClaim
          name: example-checkpoints
          has:
            spec: {storageClassName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 10Gi}}}
  # A claim that was made again would lack this label.
  - patch: {kind: PersistentVolumeClaim, name: example-checkpoints, merge: {metadata: {labels: {first: "yes"}}}}
  - clusterReady
  - driverFails
  - expect:
      attempt: 2
      objects:
        - {kind: PersistentVolumeClaim, name: example-checkpoints, has: {metadata: {labels: {first: "yes"}}}}
      cluster:
        spec:
          workerGroupSpecs:
            - template:
                spec:
                  volumes: [{name: checkpoint-volume, persistentVolumeClaim: {claimName: example-checkpoints}}]
                  containers:
                    - name: ray-worker
                      env: [{name: CHECKPOINT_DIR, value: /checkpoints}]
                      volumeMounts: [{name: checkpoint-volume, mountPath: /checkpoints}]
  - clusterReady
  - driverSucceeds
  - expect:
      phase: Complete
      objects: [{kind: PersistentVolumeClaim, name: example-checkpoints}]

# Each field of a snapshot reaches the guest, and each field of its plan reaches the host.
snapshot:
  now: "2026-01-01T00:10:00Z"
  config: {team: vision}
  state: 'rayprism-keys:{"":"saved","kept":1,"old":1}'
  job:
    metadata:
      name: a-name-that-is-so-long-that-nothing-else-would-fit-beside-it
      namespace: default
      annotations: {staged.example/command: "true", probe: every-field}
  request: {entrypoint: train}
  attempt:
    number: 2
    jobId: id
    clusterName: cluster
    startedAt: "2026-01-01T00:00:01Z"
    phase: Running
    ending: {cause: suspend, since: "2026-01-01T00:00:02Z"}
  cluster:
    desired:
      metadata: {name: cluster, labels: {}, annotations: {}}
      spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray}]}}}}
    live: {}
    ready: true
    desiredWorkers: 3
    minWorkers: 1
    headPod: {metadata: {name: head}}
  access:
    address: "head:8265"
    port: 8265
    env: [{name: A}]
    envFrom: [{prefix: B}]
    volumes: [{name: c}]
    volumeMounts: [{name: d}]
  objects:
    - {kind: {apiVersion: batch/v1, kind: Job}, name: new, state: pending}
    - {kind: {apiVersion: batch/v1, kind: Job}, name: deleted, state: gone}
    - {kind: {apiVersion: batch/v1, kind: Job}, name: large, state: {refused: over quota}}
    - kind: {apiVersion: batch/v1, kind: Job}
      name: broken
      state:
        live:
          object: {status: {conditions: [{type: Failed, status: "True"}]}}
          pods: [{status: {containerStatuses: [{state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}}]
  ray:
    job: {found: {status: FAILED, exitCode: 3, endedAt: "2026-01-01T00:00:04Z"}}
    session: session_1
    seenAt: "2026-01-01T00:00:03Z"
    submit: {rejected: busy}
  extensions:
    capabilities: [headRunsOnce]
    attempts: [{number: 1, cause: Lost, retry: free}]
    pods: [{name: head, role: head}]
    lookups: [{apiVersion: v1, kind: ConfigMap, name: settings, objects: [{data: {a: b}}]}]
    calls: {started: {state: answered, status: 201}}
    lastingState: {tries: 1}
    outputs: {other: o}
expect:
  plan:
    cluster:
      create:
      - op: add
        path: /spec/headGroupSpec/template/spec/volumes
        value: [{name: a}]
      - op: add
        path: /spec/headGroupSpec/template/spec/volumes/-
        value: {name: b}
      - op: add
        path: /metadata/annotations/a~1b
        value: c
    events:
    - message: all is well
      reason: Noted
    - message: look
      reason: Odd
      warning: true
    extensions:
      headRunsOnce: true
      lookups: [{apiVersion: v1, kind: ConfigMap, name: settings}]
      calls: [{key: started, endpoint: hook, path: /jobs}]
      lastingState:
        shared: [[Lost], [head], [{data: {a: b}}], [201, [started]], [{tries: 1}, {other: o}, {kept: 1, old: 1}]]
      outputs: {url: u}
      lastingObjects: [{apiVersion: batch/v1, kind: Job, name: kept}]
    holdTeardown: true
    laterPods:
    - spec:
        containers: []
    objects:
    - object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: kept
      policy: apply
    - object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: old
      policy: delete
    state: 'rayprism-keys:{"":"saved!","kept":1,"step":2}'
    status:
      jobStatus: STOPPED
      message: é
      phase: Failed
      reason: AppFailed
      retry: sameCluster
    submit:
      entrypoint: train --again
      metadata:
        child: a-name-that-is-so-long-that-nothing-else-would-f-b9c11058-stage
      seen:
        access:
        - head:8265
        - 8265
        - - name: A
        - - prefix: B
        - - name: c
        - - name: d
        attempt:
        - 2
        - id
        - cluster
        - Running
        - suspend
        cluster:
        - true
        - 3
        - 1
        - metadata:
            name: head
        - {}
        host:
        - true
        - false
        - team: vision
        objects:
        - - new
          - pending
          - null
          - ""
        - - deleted
          - gone
          - null
          - Job deleted was deleted
        - - large
          - refused
          - over quota
          - ""
        - - broken
          - live
          - null
          - exit code 137 (OOMKilled)
        ray:
        - found
        - session_1
        - rejected
        - busy
        - FAILED
        - 3
        times:
        - 1767226200
        - 1767225601
        - 1767225602
        - 1767225603
        - 1767225604
    wakeAt: "2026-01-01T00:10:01.5Z"

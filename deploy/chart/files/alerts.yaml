groups:
  # Here `namespace` is the operator's own, from the scrape target. With `job`, it tells one release from another.
  - name: rayprism
    rules:
      - alert: RayprismHasNoLeader
        expr: max by (namespace, job) (rayprism_leader) == 0 or absent(rayprism_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Rayprism replica leads, so no RayJob starts or ends. Drivers that already run carry on.
          description: >-
            {{ if $labels.namespace }}The replicas say what they wait for:
            kubectl logs -n {{ $labels.namespace }} -l app.kubernetes.io/name=rayprism --tail=20
            {{- else }}See whether any replica runs:
            kubectl get pods -A -l app.kubernetes.io/name=rayprism{{ end }}
      - alert: RayprismIsNotReady
        # A standby that is not ready holds up no job.
        expr: >-
          min by (namespace, job) (rayprism_ready) == 0
          unless on (namespace, job) (rayprism_ready == 1 and rayprism_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Rayprism is not ready, so no RayJob starts. It may lack a right, such as to list SubmissionModes.
          description: >-
            Its log has the cause:
            kubectl logs -n {{ $labels.namespace }} -l app.kubernetes.io/name=rayprism --tail=20
      - alert: RayprismNamespaceIsNotServed
        # Without honorLabels, Prometheus has renamed the label of the namespace that is watched.
        expr: >-
          max by (namespace) (label_replace(rayprism_namespace_served, "namespace", "$1", "exported_namespace", "(.+)")) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rayprism cannot list the namespace {{ $labels.namespace }}, so no RayJob there starts or ends.
          description: >-
            Restore the operator's RoleBinding there, or remove a deleted namespace from watchNamespaces:
            kubectl get rolebindings -n {{ $labels.namespace }}
      - alert: RayprismGuestFails
        expr: sum by (mode, revision, result) (rate(rayprism_guest_calls_total{result!="ok"}[5m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Revision {{ $labels.revision }} of {{ $labels.mode }} fails with {{ $labels.result }}. After 10 minutes its jobs are ended.
          description: "See which SubmissionMode serves that revision, and how many jobs it has: rayprism mode list"
      - alert: RayprismModeDoesNotLoad
        expr: min by (name) (rayprism_mode_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: SubmissionMode {{ $labels.name }} does not load, so its spec is not in effect.
          description: "Its Ready condition has the cause: kubectl describe submissionmode {{ $labels.name }}"
      - alert: RayprismPolicyDoesNotLoad
        expr: min by (name) (rayprism_policy_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: RayPolicy {{ $labels.name }} does not load, so its spec is not in force. With no last good revision, new work may wait.
          description: "Its Ready condition has the cause: kubectl describe raypolicy {{ $labels.name }}"
      - alert: RayprismPolicyFails
        expr: max by (name) (rayprism_policy_faults) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: RayPolicy {{ $labels.name }} fails on {{ $value }} workload(s), which wait or go unchecked.
          description: "Its Healthy condition names one, and the cause: kubectl describe raypolicy {{ $labels.name }}"
      - alert: RayprismPassesFail
        expr: >-
          sum by (namespace, job) (rate(rayprism_reconciles_total{result="error"}[10m]))
          / sum by (namespace, job) (rate(rayprism_reconciles_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of Rayprism's reconciles fail, so jobs are held up.
          description: >-
            Its log has the API server's answers:
            kubectl logs -n {{ $labels.namespace }} -l app.kubernetes.io/name=rayprism --tail=50
      - alert: RayprismFallsBehind
        expr: histogram_quantile(0.9, sum by (namespace, job, le) (rate(rayprism_queue_delay_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rayprism's reconciles wait for more than 5 s, so jobs start and end late.
          description: >-
            Unless the API server is slow, raise the CPU limit, --qps or --reconcile-concurrency. See how they are set:
            kubectl describe deployment -n {{ $labels.namespace }} -l app.kubernetes.io/name=rayprism

  # Here `namespace` is the job's. A scrape without honorLabels renames that label, and label_replace takes it back.
  - name: rayprism-jobs
    rules:
      - alert: RayprismJobDoesNotStart
        # A new node and a large image can take ten minutes.
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_job_blocked_seconds{cause="NotStarted"}, "namespace", "$1", "exported_namespace", "(.+)"
          )) >= 900
        labels: {severity: warning}
        annotations:
          summary: RayJob {{ $labels.namespace }}/{{ $labels.name }} has not started after {{ $value | humanizeDuration }}.
          description: "See what it waits for: rayprism explain {{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismRayDoesNotAnswer
        # By default the job fails at 300 s.
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_job_blocked_seconds{cause="RayUnreachable"}, "namespace", "$1", "exported_namespace", "(.+)"
          )) >= 120
        labels: {severity: warning}
        annotations:
          summary: >-
            Ray has not answered about RayJob {{ $labels.namespace }}/{{ $labels.name }} for {{ $value | humanizeDuration }}.
            If that goes on, the job fails.
          description: "See the error, and the state of its head: rayprism explain {{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismJobTeardownIsStuck
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_job_blocked_seconds{cause="Teardown"}, "namespace", "$1", "exported_namespace", "(.+)"
          )) >= 600
        labels: {severity: warning}
        annotations:
          summary: >-
            RayJob {{ $labels.namespace }}/{{ $labels.name }} has been retrying, suspending or deleting for
            {{ $value | humanizeDuration }}, and may still hold its nodes.
          description: "See what has not gone: rayprism explain {{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismJobsFailOutsideTheDriver
        # Not increase(), which misses the first failure, since a series starts at 1.
        expr: >-
          count by (namespace, reason) (label_replace(
            rayprism_namespace_attempts_total{reason=~"SubmissionFailed|PreRunningDeadlineExceeded|JobStatusCheckTimeoutExceeded"} > 0
            unless rayprism_namespace_attempts_total == last_over_time(rayprism_namespace_attempts_total[1h] offset 15m),
            "namespace", "$1", "exported_namespace", "(.+)"
          ))
        labels: {severity: warning}
        annotations:
          summary: In the last 15 minutes, an attempt of a RayJob in {{ $labels.namespace }} failed with {{ $labels.reason }}.
          description: >-
            Find the job with kubectl get rayjobs -n {{ $labels.namespace }} -o wide, and then:
            rayprism explain NAME -n {{ $labels.namespace }}

  # Here `namespace` is the service's, in the same way.
  - name: rayprism-services
    rules:
      - alert: RayprismApplicationIsDown
        # The second metric is for KubeRay 1.2's CRD, which keeps no conditions.
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_service_applications_healthy{reason="ApplicationDown"}
            or rayprism_service_application_running{role="active", status=~"DEPLOY_FAILED|UNHEALTHY"},
            "namespace", "$1", "exported_namespace", "(.+)"
          ))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            An application of RayService {{ $labels.namespace }}/{{ $labels.name }} is down.
          description: "See which, and why: rayprism explain rayservice/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismServeConfigIsNotDeployed
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_service_applications_healthy{reason=~"ConfigTakenBack|ConfigRejected"},
            "namespace", "$1", "exported_namespace", "(.+)"
          ))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            RayService {{ $labels.namespace }}/{{ $labels.name }} runs an earlier Serve config, since the one in its spec has failed.
          description: "See the error: rayprism explain rayservice/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismServiceHealthIsUnknown
        # A new node, a large image and a large model can take this long.
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_service_applications_healthy{reason=~"Deploying|ServeUnreachable"},
            "namespace", "$1", "exported_namespace", "(.+)"
          ))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            For 30 minutes, Serve has not said that the applications of RayService {{ $labels.namespace }}/{{ $labels.name }} run.
          description: "See what it waits for: rayprism explain rayservice/{{ $labels.name }} -n {{ $labels.namespace }}"
      - alert: RayprismServiceUpgradeIsHeld
        expr: >-
          max by (namespace, name) (label_replace(
            rayprism_service_upgrade_held,
            "namespace", "$1", "exported_namespace", "(.+)"
          ))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            For 30 minutes, the new cluster of RayService {{ $labels.namespace }}/{{ $labels.name }} has been unable to take over.
          description: "See why: rayprism explain rayservice/{{ $labels.name }} -n {{ $labels.namespace }}"

groups:
  - name: rayprism
    rules:
      - alert: RayprismHasNoLeader
        expr: max(rayprism_leader) == 0 or absent(rayprism_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Rayprism replica leads, so no RayJob starts or ends. The replicas' logs say what they wait for.
      - alert: RayprismGuestFails
        expr: sum by (mode, revision, result) (rate(rayprism_guest_calls_total{result!="ok"}[5m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Revision {{ $labels.revision }} of {{ $labels.mode }} fails with {{ $labels.result }}. After 10 minutes its jobs are ended.
      - alert: RayprismModeDoesNotLoad
        expr: min by (name) (rayprism_mode_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: SubmissionMode {{ $labels.name }} does not load. Its Ready condition has the cause.
      - alert: RayprismPassesFail
        expr: sum(rate(rayprism_reconciles_total{result="error"}[10m])) / sum(rate(rayprism_reconciles_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of Rayprism's passes fail. Its log has the API server's answers.
      - alert: RayprismFallsBehind
        expr: histogram_quantile(0.9, sum by (le) (rate(rayprism_queue_delay_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rayprism's passes wait for more than 5 s. Look at the API server's latency, and at --reconcile-concurrency.

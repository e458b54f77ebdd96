# promtool test rules deploy/tests/alerts.yaml
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: nothing fires on a healthy operator, whatever its drivers and its standby do
    interval: 1m
    input_series:
      - {series: 'rayprism_leader{namespace="ops", job="r", pod="a"}', values: 1x30}
      - {series: 'rayprism_leader{namespace="ops", job="r", pod="b"}', values: 0x30}
      - {series: 'rayprism_ready{namespace="ops", job="r", pod="a"}', values: 0 1x29}
      - {series: 'rayprism_ready{namespace="ops", job="r", pod="b"}', values: 0x30}
      - {series: 'rayprism_mode_ready{name="m"}', values: 0 0 1x28}
      - {series: 'rayprism_policy_ready{name="p", action="Enforce"}', values: 0 0 1x28}
      - {series: 'rayprism_policy_faults{name="p", action="Enforce"}', values: 1 1 0x28}
      - {series: 'rayprism_policy_violations{name="p", action="Enforce"}', values: 5x30}
      - {series: 'rayprism_guest_calls_total{mode="M", revision="1", result="ok"}', values: 0+60x30}
      - {series: 'rayprism_reconciles_total{namespace="ops", job="r", result="ok"}', values: 0+95x30}
      - {series: 'rayprism_reconciles_total{namespace="ops", job="r", result="error"}', values: 0+5x30}
      - {series: 'rayprism_queue_delay_seconds_bucket{namespace="ops", job="r", le="1.6384"}', values: 0+99x30}
      - {series: 'rayprism_queue_delay_seconds_bucket{namespace="ops", job="r", le="+Inf"}', values: 0+100x30}
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="j", cause="NotStarted"}', values: 60+60x13 stale}
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="k", cause="RayUnreachable"}', values: 119 stale}
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="l", cause="Teardown"}', values: 60+60x8 stale}
      - {series: 'rayprism_namespace_attempts_total{namespace="a", outcome="Failed", reason="AppFailed"}', values: 1+1x30}
      - {series: 'rayprism_service_applications_healthy{namespace="a", name="s", reason="Deploying"}', values: 0x10 stale}
      - {series: 'rayprism_service_applications_healthy{namespace="a", name="s", reason="ApplicationDown"}', values: _x11 0 stale}
      - {series: 'rayprism_service_applications_healthy{namespace="a", name="s", reason="ApplicationsRunning"}', values: _x12 1x18}
      - {series: 'rayprism_service_application_running{namespace="a", name="s", role="pending", status="DEPLOY_FAILED"}', values: 0x10 stale}
      - {series: 'rayprism_service_upgrade_held{namespace="a", name="s", cause="ServeDeployFailed"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 30m, exp_samples: []}

  - name: one release has no leader, while another has
    interval: 1m
    input_series:
      - {series: 'rayprism_leader{namespace="ops", job="r"}', values: 0x5}
      - {series: 'rayprism_leader{namespace="other", job="r"}', values: 1x5}
    alert_rule_test:
      - {alertname: RayprismHasNoLeader, eval_time: 1m, exp_alerts: []}
      - alertname: RayprismHasNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ops, job: r}
            exp_annotations:
              summary: &no-leader No Rayprism replica leads, so no RayJob starts or ends. Drivers that already run carry on.
              description: "The replicas say what they wait for: kubectl logs -n ops -l app.kubernetes.io/name=rayprism --tail=20"

  - name: one watched namespace is not served
    interval: 1m
    input_series:
      - {series: 'rayprism_namespace_served{namespace="ops", exported_namespace="a"}', values: 0x6}
      - {series: 'rayprism_namespace_served{namespace="ops", exported_namespace="b"}', values: 1x6}
    alert_rule_test:
      - {alertname: RayprismNamespaceIsNotServed, eval_time: 4m, exp_alerts: []}
      - alertname: RayprismNamespaceIsNotServed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Rayprism cannot list the namespace a, so no RayJob there starts or ends.
              description: >-
                Restore the operator's RoleBinding there, or remove a deleted namespace from watchNamespaces:
                kubectl get rolebindings -n a

  - name: no replica runs
    interval: 1m
    input_series:
      - {series: 'rayprism_leader{namespace="ops", job="r"}', values: 1 stale}
    alert_rule_test:
      - alertname: RayprismHasNoLeader
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: *no-leader
              description: "See whether any replica runs: kubectl get pods -A -l app.kubernetes.io/name=rayprism"

  - name: the operator is unwell
    interval: 1m
    input_series:
      - {series: 'rayprism_leader{namespace="ops", job="r", pod="a"}', values: 1x20}
      - {series: 'rayprism_leader{namespace="ops", job="r", pod="b"}', values: 0x20}
      - {series: 'rayprism_ready{namespace="ops", job="r", pod="a"}', values: 0x20}
      - {series: 'rayprism_ready{namespace="ops", job="r", pod="b"}', values: 1x20}
      - {series: 'rayprism_mode_ready{name="m"}', values: 0x20}
      - {series: 'rayprism_guest_calls_total{mode="M", revision="1", result="trap"}', values: 0+1x20}
      - {series: 'rayprism_reconciles_total{namespace="ops", job="r", result="ok"}', values: 0+80x20}
      - {series: 'rayprism_reconciles_total{namespace="ops", job="r", result="error"}', values: 0+20x20}
      - {series: 'rayprism_queue_delay_seconds_bucket{namespace="ops", job="r", le="6.5536"}', values: 0+50x20}
      - {series: 'rayprism_queue_delay_seconds_bucket{namespace="ops", job="r", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: sum without (alertstate, job) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: '{alertname="RayprismIsNotReady", severity="critical", namespace="ops"}'}
          - {value: 1, labels: '{alertname="RayprismGuestFails", severity="warning", mode="M", revision="1", result="trap"}'}
          - {value: 1, labels: '{alertname="RayprismModeDoesNotLoad", severity="warning", name="m"}'}
          - {value: 1, labels: '{alertname="RayprismPassesFail", severity="warning", namespace="ops"}'}
          - {value: 1, labels: '{alertname="RayprismFallsBehind", severity="warning", namespace="ops"}'}

  - name: jobs are blocked, and the scrape honours their labels
    interval: 1m
    input_series:
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="j", cause="NotStarted"}', values: _ 60+60x15 stale}
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="k", cause="RayUnreachable"}', values: _ 60+60x3 stale}
      - {series: 'rayprism_job_blocked_seconds{namespace="a", name="l", cause="Teardown"}', values: _ 60+60x15}
      - series: rayprism_namespace_attempts_total{namespace="a", outcome="Failed", reason="JobStatusCheckTimeoutExceeded"}
        values: _ _ _ _ _ 1x24 2x5
    alert_rule_test: &blocked
      - alertname: RayprismJobDoesNotStart
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: j}
            exp_annotations:
              summary: RayJob a/j has not started after 15m 0s.
              description: "See what it waits for: rayprism explain j -n a"
      - {alertname: RayprismJobDoesNotStart, eval_time: 17m, exp_alerts: []}
      - alertname: RayprismRayDoesNotAnswer
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: k}
            exp_annotations:
              summary: Ray has not answered about RayJob a/k for 2m 0s. If that goes on, the job fails.
              description: "See the error, and the state of its head: rayprism explain k -n a"
      - alertname: RayprismJobTeardownIsStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: l}
            exp_annotations:
              summary: RayJob a/l has been retrying, suspending or deleting for 10m 0s, and may still hold its nodes.
              description: "See what has not gone: rayprism explain l -n a"
      - alertname: RayprismJobsFailOutsideTheDriver
        eval_time: 5m
        exp_alerts: &failed
          - exp_labels: {severity: warning, namespace: a, reason: JobStatusCheckTimeoutExceeded}
            exp_annotations:
              summary: In the last 15 minutes, an attempt of a RayJob in a failed with JobStatusCheckTimeoutExceeded.
              description: "Find the job with kubectl get rayjobs -n a -o wide, and then: rayprism explain NAME -n a"
      - {alertname: RayprismJobsFailOutsideTheDriver, eval_time: 21m, exp_alerts: []}
      - {alertname: RayprismJobsFailOutsideTheDriver, eval_time: 30m, exp_alerts: *failed}

  - name: jobs are blocked, and the scrape renames their namespace
    interval: 1m
    input_series:
      - series: rayprism_job_blocked_seconds{namespace="ops", exported_namespace="a", name="j", cause="NotStarted"}
        values: _ 60+60x15 stale
      - series: rayprism_job_blocked_seconds{namespace="ops", exported_namespace="a", name="k", cause="RayUnreachable"}
        values: _ 60+60x3 stale
      - series: rayprism_job_blocked_seconds{namespace="ops", exported_namespace="a", name="l", cause="Teardown"}
        values: _ 60+60x15
      - series: rayprism_namespace_attempts_total{namespace="ops", exported_namespace="a", outcome="Failed", reason="JobStatusCheckTimeoutExceeded"}
        values: _ _ _ _ _ 1x24 2x5
    alert_rule_test: *blocked

  - name: one policy does not load, and another's guest fails
    interval: 1m
    input_series:
      - {series: 'rayprism_policy_ready{name="typo", action="Enforce"}', values: 0x6}
      - {series: 'rayprism_policy_faults{name="loops", action="Enforce"}', values: 2x6}
    alert_rule_test:
      - alertname: RayprismPolicyDoesNotLoad
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, name: typo}
            exp_annotations:
              summary: RayPolicy typo does not load, so its spec is not in force. With no last good revision, new work may wait.
              description: "Its Ready condition has the cause: kubectl describe raypolicy typo"
      - alertname: RayprismPolicyFails
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, name: loops}
            exp_annotations:
              summary: RayPolicy loops fails on 2 workload(s), which wait or go unchecked.
              description: "Its Healthy condition names one, and the cause: kubectl describe raypolicy loops"

  - name: services are down, taken back, slow and held
    interval: 1m
    input_series:
      - series: rayprism_service_applications_healthy{namespace="ops", exported_namespace="a", name="s", reason="ApplicationDown"}
        values: 0x30
      - series: rayprism_service_application_running{namespace="a", name="t", application="x", role="active", status="UNHEALTHY"}
        values: 0x30
      - {series: 'rayprism_service_applications_healthy{namespace="a", name="u", reason="ConfigTakenBack"}', values: 0x30}
      - {series: 'rayprism_service_applications_healthy{namespace="a", name="v", reason="Deploying"}', values: 0x30}
      - {series: 'rayprism_service_upgrade_held{namespace="a", name="w", cause="PromotionProbeFailed"}', values: 1x30}
    alert_rule_test:
      - alertname: RayprismApplicationIsDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: s}
            exp_annotations:
              summary: An application of RayService a/s is down.
              description: "See which, and why: rayprism explain rayservice/s -n a"
          - exp_labels: {severity: warning, namespace: a, name: t}
            exp_annotations:
              summary: An application of RayService a/t is down.
              description: "See which, and why: rayprism explain rayservice/t -n a"
      - alertname: RayprismServeConfigIsNotDeployed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: u}
            exp_annotations:
              summary: RayService a/u runs an earlier Serve config, since the one in its spec has failed.
              description: "See the error: rayprism explain rayservice/u -n a"
      - alertname: RayprismServiceHealthIsUnknown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: v}
            exp_annotations:
              summary: For 30 minutes, Serve has not said that the applications of RayService a/v run.
              description: "See what it waits for: rayprism explain rayservice/v -n a"
      - alertname: RayprismServiceUpgradeIsHeld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, name: w}
            exp_annotations:
              summary: For 30 minutes, the new cluster of RayService a/w has been unable to take over.
              description: "See why: rayprism explain rayservice/w -n a"

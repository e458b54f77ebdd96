//! Where Rayprism differs from KubeRay on purpose. `docs/differences.md` has the list.

use rayprism_api::object::Kind;
use serde_json::json;

use crate::controls::FAIL_FAST;
use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;

pub fn the_request_reaches_ray_byte_for_byte(lab: &Lab) {
    let text = "a && b; # 'q' \"d\" $HOME $(PYTHONUNBUFFERED) $$ `x` \\ \n é 🙂";
    let entrypoint = "echo one && echo $$ \"$(echo two)\" # note\necho 'three'";
    let runtime_env = json!({"env_vars": {"TEXT": text, "LONG": "$".repeat(20_000)}});
    let fields = json!({"runtimeEnvYAML": runtime_env.to_string(), "metadata": {"text": text}});
    lab.apply(&list([("k8s-job", "K8sJobMode"), ("http", "HTTPMode")].map(
        |(name, mode)| {
            job_on_shared(name, mode, entrypoint)
                .with(fields.clone())
                .with(json!({"jobId": format!("{name} é")}))
        },
    )));
    for name in ["k8s-job", "http"] {
        lab.job_succeeds(name);
        let in_ray = lab.ask_ray(&format!("/api/jobs/{name}%20%C3%A9"));
        assert_eq!(
            (&in_ray["entrypoint"], &in_ray["metadata"]["text"]),
            (&json!(entrypoint), &json!(text))
        );
        assert_eq!(in_ray["runtime_env"]["env_vars"], runtime_env["env_vars"]);
    }
    assert_contains(&lab.events("SubmitterVariable")[0]["note"], "$PYTHONUNBUFFERED");

    let expanded = job_on_shared(
        "expanded",
        "K8sJobMode",
        "echo \"id=$RAY_JOB_SUBMISSION_ID\" $(PYTHONUNBUFFERED)",
    );
    lab.apply(
        &expanded
            .annotated("rayprism.dev/entrypointShell", "Submitter")
            .with(json!({"jobId": "x"})),
    );
    lab.job_succeeds("expanded");
    assert_eq!(lab.ask_ray("/api/jobs/x")["entrypoint"], "echo id=x 1");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn ray_decides_when_the_submitter_is_killed_and_the_operator_is_away() {
    let mut lab = Lab::new("ray-decides");
    lab.shared_cluster(head_only());
    let fragile =
        |name| job_on_shared(name, "K8sJobMode", UNTIL_RELEASED).with(json!({"submitterConfig": {"backoffLimit": 0}}));
    lab.apply(&list([
        fragile("patient"),
        fragile("strict").annotated("rayprism.dev/onSubmitterExit", "Fail"),
    ]));
    for name in ["patient", "strict"] {
        lab.job_running(name);
        lab.kubectl(&["delete", "pod", "--grace-period=1", "-l", &format!("job-name={name}")]);
        lab.kubectl(&[
            "wait",
            "--for=condition=Failed",
            &format!("job/{name}"),
            "--timeout=120s",
        ]);
    }
    lab.job_fails("strict", "SubmissionFailed");
    lab.for_a_while(3, "the job runs on", || {
        lab.job("patient")["status"]["jobDeploymentStatus"] == "Running"
    });

    let rollback = lab.try_rayprism(&["check", "--rollback", "-n", &lab.namespace]).stdout;
    assert_contains(
        String::from_utf8_lossy(&rollback),
        "patient: its submitter has ended before its Ray job",
    );

    lab.kill_operator();
    lab.release();
    lab.for_a_while(60, "nothing moves", || {
        lab.job("patient")["status"]["jobStatus"] == "RUNNING"
    });
    lab.start_operator(&[]);
    lab.job_succeeds("patient");
}

pub fn jobs_on_a_kept_cluster_are_stopped_retried_and_deleted_as_they_ask(lab: &Lab) {
    let delete_self = json!({"deletionRules": [{"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}}]});
    let second_time_lucky = "[ -e /tmp/tried ] || { touch /tmp/tried; exit 1; }";
    lab.apply(&list([
        job_on_shared("late", "HTTPMode", UNTIL_RELEASED).with(json!({"jobId": "late"})),
        job_on_shared("lucky", "HTTPMode", second_time_lucky).with(json!({"jobId": "lucky", "backoffLimit": 1})),
        job_on_shared("tidy", "HTTPMode", "true").with(json!({"deletionStrategy": delete_self})),
        job_on_shared(
            "loud",
            "HTTPMode",
            "python -c 'print(\"é\" * 15000 + \"the end\"); exit(1)'",
        ),
        job_on_shared("binary", "K8sJobMode", r"printf 'before \377 after\n'; sleep 2; exit 3"),
    ]));
    lab.job_running("late");
    lab.patch("rayjob", "late", json!({"spec": {"activeDeadlineSeconds": 1}}));
    assert_eq!(
        lab.job_fails("late", "DeadlineExceeded")["status"]["jobStatus"],
        "RUNNING"
    );
    lab.until_true("Ray to stop the job", || {
        lab.ask_ray("/api/jobs/late")["status"] == "STOPPED"
    });

    let status = lab.job_succeeds("lucky")["status"].take();
    assert_eq!((&status["jobId"], &status["failed"]), (&json!("lucky-2"), &json!(1)));
    lab.until_true("DeleteSelf", || lab.find(&Kind::RAY_JOB, "tidy").is_none());

    let message = lab.job_fails("loud", "AppFailed")["status"]["message"].take();
    assert!(
        message
            .as_str()
            .is_some_and(|text| text.len() <= 4096 && text.trim_end().ends_with("the end")),
        "{message}"
    );
    assert_eq!(lab.job_fails("binary", "AppFailed")["status"]["jobStatus"], "FAILED");
}

#[test]
fn a_failed_driver_can_be_retried_on_its_own_cluster_and_an_invalid_edit_leaks_nothing() {
    let lab = Lab::new("same-cluster");
    let entrypoint = format!("[ -e /tmp/tried ] || {{ touch /tmp/tried; exit 1; }}; {UNTIL_RELEASED}");
    let manifest =
        job("again", "K8sJobMode", &entrypoint, head_only()).annotated("rayprism.dev/retryOn", "SameCluster");
    lab.apply(&manifest.with(json!({"backoffLimit": 1, "shutdownAfterJobFinishes": true})));
    let second = lab.job_when("again", |status| {
        status["failed"] == 1 && status["jobStatus"] == "RUNNING"
    });
    assert_eq!(
        (&record(&second)["number"], lab.events("CreatedRayCluster").len()),
        (&json!(2), 1)
    );

    lab.patch(
        "rayjob",
        "again",
        json!({"spec": {"runtimeEnvYAML": "- not a mapping"}}),
    );
    lab.until_true("a warning", || !lab.events("InvalidRayJobSpec").is_empty());
    lab.release();
    lab.job_succeeds("again");
    lab.until_true("the cluster to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
}

#[test]
fn a_waiting_job_can_be_suspended_and_time_out() {
    let lab = Lab::new("waiting");
    lab.apply(&job("idle", "InteractiveMode", "", head_only()).with(json!({"shutdownAfterJobFinishes": true})));
    let first = lab.job_in("idle", "Waiting")["status"]["rayClusterName"].take();
    lab.patch("rayjob", "idle", json!({"spec": {"suspend": true}}));
    lab.kubectl(&["wait", "--for=condition=Suspended", "rayjob/idle"]);
    assert!(lab.list(&Kind::RAY_CLUSTER).is_empty() && lab.job("idle")["status"]["rayClusterName"].is_null());

    lab.patch("rayjob", "idle", json!({"spec": {"suspend": false}}));
    assert_ne!(lab.job_in("idle", "Waiting")["status"]["rayClusterName"], first);
    lab.patch("rayjob", "idle", json!({"spec": {"activeDeadlineSeconds": 1}}));
    let job = lab.job_fails("idle", "DeadlineExceeded");
    assert_eq!(job["status"]["observedGeneration"], job["metadata"]["generation"]);
}

#[test]
fn names_that_someone_else_holds_are_left_alone_and_reported() {
    let lab = Lab::new("clash");
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": IMAGE}]}});
    lab.apply(&list([
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "taken"},
            "spec": {"suspend": true, "template": pod},
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "taken-head-svc"},
            "spec": {"ports": [{"port": 1}]},
        }),
    ]));
    let service = lab.find(&Kind::SERVICE, "taken-head-svc");
    // The cluster needs longer than this to start. It is only slow, so the job must not fail fast.
    lab.apply(&job("taken", "K8sJobMode", UNTIL_RELEASED, head_only()).annotated(FAIL_FAST, "2"));
    lab.job_saying("taken", "Job taken already exists, and belongs to someone else");
    lab.kubectl(&["delete", "job", "taken"]);
    lab.job_running("taken");
    lab.job_saying("taken", "Service taken-head-svc already exists");
    lab.release();
    lab.job_succeeds("taken");
    assert_eq!(lab.find(&Kind::SERVICE, "taken-head-svc"), service);
}

#[test]
fn a_refused_job_gets_no_cluster_and_recovers_when_it_is_fixed() {
    let lab = Lab::new("refused");
    let pending = |name, mode| job(name, mode, "true", unschedulable(head_only()));
    lab.apply(&list([
        pending("no-mode", "K8sJobMod"),
        pending("bad-id", "HTTPMode").with(json!({"jobId": "a/b"})),
        pending("bad-env", "HTTPMode").with(json!({"runtimeEnvYAML": "env_vars: {DEBUG: true}"})),
        pending("theirs", "HTTPMode").with(json!({"managedBy": "kueue.x-k8s.io/multikueue"})),
    ]));
    assert_contains(
        &lab.job_in("bad-id", "ValidationFailed")["status"]["message"],
        "spec.jobId",
    );
    assert_contains(
        &lab.job_in("bad-env", "ValidationFailed")["status"]["message"],
        "env_vars.DEBUG",
    );
    assert!(lab.job_saying("no-mode", "there is no mode K8sJobMod")["status"]["jobDeploymentStatus"].is_null());
    assert_contains(
        &lab.job_in("no-mode", "ValidationFailed")["status"]["message"],
        "HTTPMode, InteractiveMode, K8sJobMode",
    );
    assert!(lab.list(&Kind::RAY_CLUSTER).is_empty() && lab.job("theirs")["status"].is_null());

    let check = lab.try_rayprism(&["check", "-n", &lab.namespace]);
    assert_eq!(check.status.code(), Some(0), "{check:?}");
    lab.patch("rayjob", "bad-id", json!({"spec": {"jobId": "a-b"}}));
    let cluster = lab.job_in("bad-id", "Initializing")["status"]["rayClusterName"].take();
    lab.until_true("its cluster", || {
        lab.list(&Kind::RAY_CLUSTER)
            .iter()
            .map(name_of)
            .eq([cluster.as_str().unwrap()])
    });
}

#[test]
fn check_reports_without_writing() {
    let lab = Lab::without_operator("check");
    let mut with_tls = unschedulable(head_only());
    with_tls["tlsOptions"] = json!({"enabled": true});
    let mut with_token = unschedulable(head_only());
    head_pod(&mut with_token)["containers"][0]["env"] = json!([{"name": "RAY_AUTH_TOKEN", "value": "t"}]);
    lab.apply(&list([
        cluster("plain", unschedulable(head_only())),
        cluster("secured", with_tls),
        job("piped", "K8sJobMode", "echo a | wc", head_only()),
        job_on_shared("custom", "StagedMode", "true"),
        job_on_shared("retried", "HTTPMode", "true").with(json!({"backoffLimit": 1})),
        cluster("own-token", with_token),
    ]));
    let before = (lab.list(&Kind::RAY_JOB), lab.list(&Kind::RAY_CLUSTER));
    let report = |flags: &[&str]| {
        let output = lab.try_rayprism(&[&["check", "-n", &lab.namespace], flags].concat());
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let forward = report(&["--feature-gates=RayClusterMTLS=true"]);
    for finding in [
        "RayClusterMTLS is not supported",
        "secured: spec.tlsOptions: is not supported",
        "plain: create Service plain-head-svc",
        "piped: its shell syntax",
        "piped: it has no auth settings, so each new cluster asks for a token",
    ] {
        assert_contains(&forward, finding);
    }
    let back = report(&["--rollback"]);
    for finding in [
        "custom: KubeRay does not have its submission mode",
        "retried: KubeRay refuses backoffLimit",
        "own-token: KubeRay would not know",
    ] {
        assert_contains(&back, finding);
    }
    assert!(!back.contains("plain") && !back.contains("piped"), "{back}");
    assert_eq!((lab.list(&Kind::RAY_JOB), lab.list(&Kind::RAY_CLUSTER)), before);
    assert!(lab.list(&Kind::POD).is_empty());
}

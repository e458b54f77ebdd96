//! What becomes of a job when its head does not last.

use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, assert_contains, name_of, record, stdout};
use crate::manifests::*;
use crate::saved_logs::saved;

#[test]
fn a_sidecar_job_fails_with_its_head_and_gets_no_other() {
    let lab = Lab::new("sidecar-head");
    lab.apply(&job("doomed", "SidecarMode", UNTIL_RELEASED, head_only()));
    lab.job_running("doomed");
    lab.kubectl(&["delete", "pod", &lab.head()]);
    assert_eq!(lab.job_fails("doomed", "AppFailed")["status"]["jobStatus"], "FAILED");
    lab.for_a_while(6, "there is no head", || lab.pods("head").is_empty());
}

#[test]
fn a_k8s_job_fails_with_its_head_keeps_its_log_and_is_not_run_again_on_the_next() {
    let lab = Lab::new("k8s-job-head");
    lab.apply(&job("doomed", "K8sJobMode", UNTIL_RELEASED, head_only()));
    lab.job_running("doomed");
    lab.until_true("the submitter's copy of the log", || {
        lab.kubectl(&["logs", "job/doomed"]).contains("\nstarted\n")
    });
    let first = lab.head();
    lab.kubectl(&["delete", "pod", &first]);
    let status = lab.job_fails("doomed", "AppFailed")["status"].take();
    assert_eq!((&status["jobStatus"], &status["failed"]), (&json!("FAILED"), &json!(1)));
    lab.until_true("the warning", || !lab.events("SavedPartOfLog").is_empty());
    assert_eq!(saved(&lab, "doomed").len(), 1);

    assert_ne!(lab.head(), first);
    lab.kubectl(&["wait", "--for=condition=Ready", "pod", &lab.head(), "--timeout=300s"]);
    lab.until_true("the submitter to be over", || {
        lab.find(&Kind::JOB, "doomed").unwrap()["status"]["active"].is_null()
    });
    lab.for_a_while(5, "the new head has no job", || lab.ask_ray("/api/jobs/") == json!([]));

    // Neither the new head nor a submitter has the log, so it comes from the ConfigMap.
    lab.kubectl(&["delete", "job", "doomed", "--cascade=foreground"]);
    let printed = lab.try_rayprism(&["logs", "doomed"]);
    assert_contains(String::from_utf8_lossy(&printed.stderr), "only a part of the log");
    assert_contains(stdout(printed), "\nstarted\n");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn with_fault_tolerance_ray_judges_a_job_that_outlives_its_head() {
    let lab = Lab::new("redis");
    let container =
        json!({"name": "redis", "image": "redis:7.4", "args": ["redis-server", "--requirepass", "p$ss word"]});
    let metadata = json!({"name": "redis", "labels": {"app": "redis"}});
    lab.apply(&list([
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"selector": {"app": "redis"}, "ports": [{"port": 6379}]},
        }),
    ]));
    let keys = || {
        lab.kubectl(&[
            "exec",
            "redis",
            "--",
            "redis-cli",
            "--no-auth-warning",
            "-a",
            "p$ss word",
            "dbsize",
        ])
    };
    let mut cluster = with_workers(1);
    cluster["gcsFaultToleranceOptions"] =
        json!({"redisAddress": "redis:6379", "redisPassword": {"value": "p$ss word"}});
    lab.apply(&job("survivor", "HTTPMode", UNTIL_RELEASED, cluster).with(json!({"entrypointNumCpus": 1})));
    let session = record(&lab.job_running("survivor"))["session"].take();

    let first = lab.head();
    lab.kubectl(&["delete", "pod", &first]);
    lab.job_saying("survivor", "Ray does not answer");
    lab.job_when("survivor", |status| status["jobStatusCheckFailureStartTime"].is_null());
    assert_ne!(lab.head(), first);
    assert_eq!(lab.ask_ray("/api/version")["session_name"], session);
    let survivor = lab.job_running("survivor");
    lab.for_a_while(5, "the attempt goes on", || {
        lab.job("survivor")["status"]["jobDeploymentStatus"] == "Running"
    });

    // Ray's job supervisor still reports to the old head's address, so it could not record the driver's end. What Ray
    // can say is that the supervisor has died, and it looks at that once it is asked for the log.
    lab.kubectl(&[
        "exec",
        &name_of(&lab.pods("worker")[0]),
        "-c",
        "ray",
        "--",
        "pkill",
        "-9",
        "-f",
        "ray::JobSupervisor",
    ]);
    assert_contains(lab.ray_log(&survivor), "started");
    let status = lab.job_fails("survivor", "AppFailed")["status"].take();
    let in_ray = lab.ask_ray(&format!("/api/jobs/{}", status["jobId"].as_str().unwrap()));
    assert_eq!(
        (&status["jobStatus"], &status["message"]),
        (&in_ray["status"], &in_ray["message"])
    );

    assert_ne!(keys().trim(), "0");
    lab.kubectl(&["delete", "rayjob", "survivor"]);
    lab.until_true("the cluster to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
    assert_eq!(keys().trim(), "0");
}

//! What `mode capture` and `mode diff` make of jobs that do not run.

use rayprism_api::{Kind, yaml};
use rayprism_operator::guests::{blob, saved};
use rayprism_runtime::{Digest, Role};
use serde_json::{Value, json};

use crate::api_server::Cluster;
use crate::objects::{TIME, component, job, supervised, with_attempt};

/// Returns the ConfigMaps in which an operator has saved HTTPMode as the revision `one`.
fn saved_revision() -> Vec<Value> {
    let component = Role::Mode.builtin("HTTPMode").unwrap();
    let description = saved::Saved {
        revision: "one".to_owned(),
        digest: Digest::of(component).to_string(),
        ..saved::Saved::default()
    };
    let mut config_maps = vec![json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "rayprism-revision-one", "namespace": "operator", "labels": {saved::LABEL: "one"}},
        "data": {"revision.json": json!(description).to_string()},
    })];
    let location = Kind::CONFIG_MAP.named("operator", "rayprism-revision-one-wasm");
    let parts = blob::split(&location, "mode.wasm", component, None);
    config_maps.extend(parts.into_iter().map(|(_, body)| body));
    config_maps
}

/// Returns a job whose first attempt has failed, with these fields in its status.
fn failed_job(fields: &Value) -> Value {
    let mut status = json!({
        "jobDeploymentStatus": "Failed", "failed": 1, "jobId": "id", "rayClusterName": "work-abcde",
        "startTime": TIME, "endTime": "2026-01-01T00:01:00Z",
    });
    json_patch::merge(&mut status, fields);
    let record = json!({"number": 1, "jobId": "id", "cluster": "work-abcde", "mode": "HTTPMode", "revision": "one"});
    with_attempt(job(status), record)
}

fn capture(job: Value, flags: &[&str]) -> Value {
    let mut objects = saved_revision();
    objects.push(job);
    let ran = Cluster::with(objects).run(&[&["mode", "capture", "work", "-o", "-"], flags].concat());
    yaml::documents(&ran.expect(0, &[]).printed).unwrap().remove(0)
}

#[test]
fn a_failed_job_gives_the_call_that_failed_it() {
    let in_ray = json!({"startTime": TIME, "endTime": "2026-01-01T00:00:59Z"});
    let status = json!({"reason": "AppFailed", "jobStatus": "FAILED", "message": "exit code 3", "rayJobInfo": in_ray});

    let case = capture(failed_job(&status), &[]);

    assert_eq!(case["snapshot"]["attempt"]["phase"], "Running");
    assert_eq!(case["snapshot"]["ray"]["submit"], "accepted");
    assert_eq!(case["snapshot"]["ray"]["job"]["found"]["message"], "exit code 3");
    assert_eq!(case["expect"]["plan"]["status"]["phase"], "Failed");
}

#[test]
fn a_job_that_the_host_has_ended_gives_a_call_from_before() {
    let mut timed_out = failed_job(&json!({"reason": "DeadlineExceeded"}));
    timed_out["spec"]["activeDeadlineSeconds"] = json!(60);
    let end = json!({"end": {"attempt": 1, "policy": "watchdog", "cause": "Stalled"}});
    let ended = supervised(failed_job(&json!({"reason": "SubmissionFailed"})), end);

    for job in [timed_out, ended] {
        let case = capture(job, &[]);
        assert_eq!(case["expect"]["plan"]["status"]["phase"], "Initializing");
        assert!(!case.to_string().contains("rayprism.dev/supervision"), "{case}");
    }
}

#[test]
fn a_job_that_has_yet_to_start_gives_its_first_call_redacted_unless_asked() {
    let mut waiting = job(json!({}));
    waiting["spec"]["runtimeEnvYAML"] = json!("env_vars: {KEY: hunter2}");

    let case = capture(waiting.clone(), &[]);
    assert_eq!(case["snapshot"]["attempt"]["number"], 1);
    assert_eq!(case["snapshot"]["cluster"].get("live"), None);
    assert!(!case.to_string().contains("hunter2"), "{case}");
    assert!(capture(waiting, &["--unredacted"]).to_string().contains("hunter2"));
}

#[test]
fn diff_finds_a_candidate_that_blocks_new_jobs() {
    let finished = |order: &str| {
        let mut job = job(json!({"jobDeploymentStatus": "Complete"}));
        job["metadata"]["annotations"]["rogue/do"] = json!(order);
        Cluster::with(vec![job])
    };
    let diff = |cluster: Cluster, package| cluster.run(&["mode", "diff", &component(package), "--as", "HTTPMode"]);

    diff(finished("fail blocked"), "http-mode").expect(0, &["0 of 1 HTTPMode job(s) would start differently"]);
    let parts = [
        "RayJob default/work, if it were new",
        "blocked",
        "1 of 1 HTTPMode job(s) would start differently",
    ];
    diff(finished("fail blocked"), "rogue-mode").expect(2, &parts);
}

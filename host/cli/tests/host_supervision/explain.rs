//! What `explain` and `check --rollback` say of a workload's supervisors.

use rayprism_api::{RayJob, keys};
use rayprism_core::job::authored_cluster_hash;
use serde_json::{Value, json};

use crate::api_server::{Cluster, Ran};
use crate::objects::{calls, cluster, deleted, job, service, supervised, with_attempt};

fn explain(workload: &Value, flags: &[&str]) -> Ran {
    let subject = format!("{}/work", workload["kind"].as_str().unwrap().to_lowercase());
    Cluster::with(vec![workload.clone()]).run(&[&["explain", &subject], flags].concat())
}

fn explain_as_json(workload: &Value) -> Value {
    serde_json::from_str(&explain(workload, &["-o", "json"]).expect(0, &[]).printed).unwrap()
}

fn held_job() -> Value {
    let status = json!({"message": "Held by RayPolicy after: it waits for prepare [HeldBySupervisor]"});
    supervised(
        job(status),
        json!({"guests": {"after": {"hold": "it waits for prepare"}}}),
    )
}

fn running_job() -> Value {
    job(json!({"jobDeploymentStatus": "Running"}))
}

#[test]
fn a_held_job_names_its_holder_and_is_at_no_fault() {
    let parts = [
        "is waiting to start",
        "RayPolicy after  holds the job: it waits for prepare",
        "The job starts once that policy lets it",
    ];
    explain(&held_job(), &[]).expect(0, &parts);
    let choice = &explain_as_json(&held_job())["supervisors"][0];
    assert_eq!(choice["guest"], "RayPolicy after");
    assert_eq!(choice["action"], "hold");
}

#[test]
fn a_failed_job_says_who_retried_it_ended_it_and_refused_another_retry() {
    let failure = json!({
        "attempt": 1, "reason": "AppFailed", "message": "", "cause": "HeadLost",
        "isFree": true, "retriedBy": "spot", "retriedBecause": "its node was taken",
    });
    let record = json!({
        "end": {"attempt": 2, "policy": "watchdog", "cause": "Stalled", "message": "no output for an hour"},
        "retry": {"attempt": 2, "cause": "Stalled", "policy": "spot", "kind": "none", "message": "it would recur"},
    });
    let status = json!({"jobDeploymentStatus": "Failed", "reason": "AppFailed"});
    let failed = with_attempt(job(status), json!({"number": 2, "failures": [failure]}));
    let parts = [
        "1  AppFailed  HeadLost",
        "retried attempt 1 after HeadLost, for free: its node was taken",
        "RayPolicy watchdog  ended attempt 2 as Stalled: no output for an hour",
        "refused to retry attempt 2 after Stalled: it would recur",
        "RayPolicy spot has refused a retry, whatever backoffLimit allows.",
    ];
    explain(&supervised(failed, record), &[]).expect(0, &parts);
}

#[test]
fn a_retrys_patch_shows_until_the_cluster_is_edited() {
    let stored: RayJob = serde_json::from_str(&running_job().to_string()).unwrap();
    let patch = json!([{"op": "replace", "path": "/workerGroupSpecs/0/replicas", "value": 4}]);
    let recorded =
        json!({"fromAttempt": 2, "policy": "grow", "specHash": authored_cluster_hash(&stored), "patch": patch});
    let mut patched = supervised(running_job(), json!({"patches": [recorded]}));
    let line = "RayPolicy grow  patches the cluster from attempt 2: replace /workerGroupSpecs/0/replicas 4";
    explain(&patched, &[]).expect(0, &[line]);

    patched["spec"]["rayClusterSpec"]["rayVersion"] = json!("2.61.0");
    assert_eq!(explain_as_json(&patched).get("supervisors"), None);
}

#[test]
fn every_kind_shows_messages_outputs_and_unanswered_calls() {
    let mut record = calls();
    record["guests"]["idle"] = json!({"message": "Idle for an hour.", "outputs": {"cost": "12.50"}});
    for workload in [running_job(), cluster(), service()] {
        let workload = supervised(workload, record.clone());
        let parts = [
            "RayPolicy idle  says: Idle for an hour.",
            "RayPolicy notify  lost  abandoned",
            "done  pending since 2026-01-01T00:00:00Z, to the endpoint chat",
            "Outputs\n  cost  12.50",
        ];
        explain(&workload, &[]).expect(0, &parts);

        let explanation = explain_as_json(&workload);
        assert_eq!(explanation["outputs"], json!({"cost": "12.50"}));
        assert_eq!(explanation["calls"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_deletion_names_the_call_that_it_waits_for() {
    for workload in [
        deleted(running_job(), keys::JOB_FINALIZER),
        deleted(cluster(), keys::CALLS_FINALIZER),
        deleted(service(), keys::CALLS_FINALIZER),
    ] {
        let waits = "waits up to two minutes for the call done of RayPolicy notify";
        explain(&supervised(workload, calls()), &[]).expect(0, &[waits]);
    }
}

#[test]
fn a_record_that_is_empty_malformed_or_anothers_adds_nothing() {
    let plain = explain(&running_job(), &[]).expect(0, &[]).printed;
    assert!(!plain.contains("Supervisors"), "{plain}");
    let anothers = json!({"record": {"uid": "other", "guests": {"a": {"message": "hello"}}}}).to_string();
    for annotation in [
        r#"{"record": {"uid": "uid"}}"#,
        "{",
        r#"{"record": {"guests": 7}}"#,
        &anothers,
    ] {
        let mut edited = running_job();
        edited["metadata"]["annotations"][keys::SUPERVISION] = json!(annotation);
        assert_eq!(explain(&edited, &[]).expect(0, &[]).printed, plain);
    }
    let explanation = explain_as_json(&running_job());
    for key in ["supervisors", "calls", "outputs"] {
        assert_eq!(explanation.get(key), None);
    }
}

#[test]
fn an_edited_records_text_is_cleaned_and_cut() {
    let text = format!("\x1b[2J\rfirst\nsecond{}", "x".repeat(70_000));
    let record = json!({"guests": {"a": {"message": text, "outputs": {"key": text}}}, "patches": [{"patch": 7}]});
    let printed = explain(&supervised(running_job(), record), &[])
        .expect(0, &["first second"])
        .printed;
    assert!(!printed.contains(['\x1b', '\r']));
    assert!(printed.len() < 10_000, "{}", printed.len());
}

#[test]
fn a_kind_that_the_submission_mode_lacks_is_not_blamed_on_the_guest() {
    let refusal = "RayJob child: ray.io/v1 RayJob is not among the mode's allowedKinds";
    let message = format!("Mode Sweep: the guest's plan was refused: {refusal} [KindNotAllowed]");
    let refused = job(json!({"jobDeploymentStatus": "Initializing", "message": message}));
    let printed = explain(&refused, &[])
        .expect(0, &["ray.io/v1 RayJob", "--allow-kind"])
        .printed;
    assert!(!printed.contains("at fault"), "{printed}");
}

#[test]
fn the_way_back_to_kuberay_names_holds_calls_and_the_finalizer() {
    let mut calling = supervised(cluster(), calls());
    calling["metadata"]["finalizers"] = json!([keys::CALLS_FINALIZER]);
    let parts = [
        "RayJob default/work: RayPolicy after holds it",
        "RayCluster default/work: RayPolicy notify has the call done under way",
        "RayCluster default/work: it has the finalizer rayprism.dev/calls",
        "RayService default/work: RayPolicy notify has the call done under way",
    ];
    Cluster::with(vec![held_job(), calling, supervised(service(), calls())])
        .run(&["check", "--rollback"])
        .expect(2, &parts);
}

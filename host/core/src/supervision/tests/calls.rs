//! Calls, and the sealed record that holds them.

use rayprism_api::{JobStatus, keys};
use serde_json::{Value, json};

use super::given::Life;

fn call(key: &str) -> Value {
    json!({"key": key, "endpoint": "hook", "path": "/runs", "body": {"key": key}})
}

/// Asks for a call only in the one view that first has the job's result.
fn notify_once(view: &Value) -> Value {
    if view["result"].is_null() || view["state"]["asked"] == true {
        return json!({"outputs": {"answer": view["calls"]["ended"]["body"]}});
    }
    json!({"calls": [call("ended")], "state": {"asked": true}})
}

#[test]
fn a_saved_call_is_sent_until_it_is_answered_and_always_under_one_key() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("notify", notify_once);
    life.settle();
    life.fail();
    let first = life.due_calls();
    assert_eq!(first[0].idempotency_key, "work/notify/ended");

    for status in [500, 429, 401] {
        life.answer(status, "");
        assert_eq!(life.due_calls(), []);
        life.pass(10);
        assert_eq!(life.due_calls(), first);
    }
    let failing = "RayPolicy notify: its call ended fails, and is tried again: it answered with the status 401";
    assert_eq!(life.said("CallFailed"), [failing]);
    life.restart_operator();
    assert_eq!(life.due_calls(), first);

    life.answer(404, "no such run");
    life.restart_operator();
    assert_eq!(life.due_calls(), []);
    assert_eq!(life.status()["outputs"], json!({"answer": "no such run"}));
}

#[test]
fn one_guests_calls_go_in_order_and_hold_up_no_other_guests() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("a", |_| json!({"calls": [call("one"), call("two")]}));
    life.supervisor("b", |_| json!({"calls": [call("other")]}));
    life.settle();
    assert_eq!(life.due_keys(), ["one", "other"]);
    life.answer(503, "");
    assert_eq!(life.due_keys(), ["other"]);
    life.pass(2);
    life.answer(200, "");
    assert_eq!(life.due_keys(), ["two", "other"]);
}

#[test]
fn a_call_is_abandoned_after_a_day_of_failures_or_with_its_policy() {
    let mut life = Life::of_job(json!({}));
    let views = life.supervisor("a", |_| json!({"calls": [call("one")]}));
    life.settle();
    life.pass(25 * 3600);
    assert_eq!(life.due_keys(), ["one"]);
    life.answer(500, "");
    assert_eq!(
        views.lock().last().unwrap()["calls"],
        json!({"one": {"state": "abandoned"}})
    );

    life.supervisor("b", |_| json!({"calls": [call("two")]}));
    life.settle();
    life.policies.0.clear();
    life.settle();
    assert_eq!((life.due_keys().len(), life.said("CallAbandoned").len()), (0, 2));
}

#[test]
fn a_job_that_deletes_itself_waits_for_its_call_and_its_cluster_does_not() {
    let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}});
    let mut life = Life::of_job(json!({"deletionStrategy": {"deletionRules": [rule]}}));
    life.supervisor("notify", notify_once);
    life.settle();
    life.end_in_ray(JobStatus::Succeeded, "");
    life.pass(3600);
    assert!(life.exists() && life.all("RayCluster").is_empty());
    life.answer(200, "");
    assert!(!life.exists());
}

#[test]
fn a_deletion_waits_two_minutes_for_a_call() {
    for is_answered in [true, false] {
        for mut life in [Life::of_job(json!({})), Life::of_cluster()] {
            life.supervisor("a", |_| json!({"calls": [call("one")]}));
            life.settle();
            life.delete(0);
            // The wait begins only when the operator sees the deletion.
            life.pass(600);
            life.pass(119);
            assert!(life.exists() && life.all("RayCluster").is_empty());
            if is_answered {
                life.answer(200, "");
            } else {
                life.pass(1);
            }
            assert!(!life.exists());
        }
    }
}

#[test]
fn a_supervisor_that_makes_calls_sees_a_deletion() {
    for mut life in [Life::of_job(json!({})), Life::of_cluster()] {
        life.supervisor("a", |view| {
            json!({"hold": "not yet", "calls": Vec::from_iter((view["deleting"] == true).then(|| call("gone")))})
        });
        life.settle();
        life.delete(0);
        life.settle();
        assert_eq!(life.due_keys(), ["gone"]);
    }
}

#[test]
fn a_new_policy_leaves_alone_the_jobs_that_have_finished() {
    for spec in [json!({}), json!({"backoffLimit": -1})] {
        let mut life = Life::of_job(spec);
        life.settle();
        life.fail();
        life.pass(1);
        let views = life.supervisor("notify", notify_once);
        life.restart_operator();
        assert!(life.phase().ends_with("Failed") && views.lock().is_empty());
    }
}

#[test]
fn an_edited_record_sends_nothing_of_its_authors() {
    let annotate = |text: Value| json!({"metadata": {"annotations": {keys::SUPERVISION: text}}});
    let mut life = Life::of_job(json!({}));
    life.supervisor("a", |_| json!({"calls": [call("one")], "state": {"kept": 1}}));
    life.settle();
    let genuine = life.workload()["metadata"]["annotations"][keys::SUPERVISION].clone();
    let forged = json!(genuine.as_str().unwrap().replace("/runs", "/delete"));
    life.answer(200, "");
    let answered = life.record().guests;

    // An earlier record has a seal that holds, and would have the call sent again.
    for edit in [forged.clone(), json!("{"), Value::Null, genuine] {
        life.edit(annotate(edit));
        assert_eq!((life.record().guests, life.due_calls()), (answered.clone(), vec![]));
    }

    life.objects.0[0]["metadata"]["annotations"][keys::SUPERVISION] = forged;
    life.restart_operator();
    assert_eq!(life.due_calls()[0].call.path, "/runs");
    assert_eq!(life.said("SupervisionRecordEdited").len(), 2);
}

#[test]
fn the_record_stays_with_the_job() {
    let mut life = Life::of_job(json!({}));
    life.supervisor("a", |_| json!({"state": {"a": 1}}));
    life.settle();
    assert!(!life.all("RayCluster")[0].to_string().contains(keys::SUPERVISION));
}

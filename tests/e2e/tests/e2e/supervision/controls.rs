//! What a supervisor can do to a workload: hold it, keep an object beside it, and suspend it.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::{CHECK_LABEL, rogue};
use crate::lab::{Lab, assert_contains};
use crate::manifests::*;

/// Returns a job whose head stays Pending.
fn idle_job(name: &str) -> Value {
    job(name, "HTTPMode", "true", unschedulable(head_only())).labelled(CHECK_LABEL, name)
}

#[test]
fn a_hold_is_explained_and_ends() {
    let lab = Lab::new("held");
    rogue::supervise(
        &lab,
        "data",
        "held",
        json!({"actions": {"hold": "the data is not there yet"}}),
    );
    lab.apply(&list([idle_job("held"), idle_job("bystander")]));
    let cause = format!("RayPolicy {}: the data is not there yet", lab.mode_name("data"));
    lab.job_soon_saying("held", &cause);
    assert_contains(
        lab.rayprism(&["explain", "held"]),
        "holds the job: the data is not there yet",
    );
    lab.job_soon_in("bystander", "Initializing");
    lab.soon_true("the bystander's head", || lab.pods("head").len() == 1);
    assert_eq!(lab.list(&Kind::RAY_CLUSTER).len(), 1);

    rogue::supervise(&lab, "data", "held", json!({"actions": {}}));
    lab.job_soon_in("held", "Initializing");
    lab.soon_true("its head", || lab.pods("head").len() == 2);
    let explained = lab.rayprism(&["explain", "held"]);
    assert!(!explained.contains("holds the job"), "{explained}");
}

#[test]
fn an_applied_object_loses_an_edit_by_hand_and_a_dropped_field() {
    let lab = Lab::new("applied");
    let ask_for = |data: &Value| {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}, "data": data});
        let actions = json!({"objects": [{"policy": "apply", "lasts": "job", "object": object}]});
        rogue::supervise(&lab, "notes", "owner", json!({"actions": actions}));
    };
    let until_it_has = |what: &str, data: &Value| {
        let has_data = |notes: &Value| notes["data"] == *data;
        lab.soon(what, || lab.find(&Kind::CONFIG_MAP, "notes").filter(has_data))
    };

    let both = json!({"kept": "1", "dropped": "2"});
    ask_for(&both);
    lab.apply(&idle_job("owner"));
    let created = until_it_has("the object", &both);
    assert_eq!(created["metadata"]["ownerReferences"][0]["name"], "owner");

    // This comes first, since it is the creation that has set the field.
    let one = json!({"kept": "1"});
    ask_for(&one);
    until_it_has("the dropped field to go", &one);

    lab.patch("configmap", "notes", json!({"data": {"kept": "by hand"}}));
    let restored = until_it_has("the edit to be undone", &one);
    assert_eq!(restored["metadata"]["uid"], created["metadata"]["uid"]);

    let version = || lab.find(&Kind::CONFIG_MAP, "notes").unwrap()["metadata"]["resourceVersion"].take();
    lab.for_a_while(2, "the object is left alone", || {
        version() == restored["metadata"]["resourceVersion"]
    });
}

pub fn a_supervisor_suspends_a_cluster(lab: &Lab) {
    let config = json!({"phase": "Ready", "actions": {"cluster": "suspend", "outputs": {"suspendedBy": "idle"}}});
    rogue::supervise(lab, "idle", "suspension", config);
    lab.kubectl(&["label", "raycluster", SHARED, &format!("{CHECK_LABEL}=suspension")]);

    let is_suspended = |cluster: &Value| cluster["status"]["state"] == "suspended";
    let cluster = lab.soon("the suspension", || {
        lab.find(&Kind::RAY_CLUSTER, SHARED).filter(is_suspended)
    });
    assert_eq!(cluster["spec"]["suspend"], true);
    assert_eq!(cluster["status"]["outputs"]["suspendedBy"], "idle");
    lab.soon_true("the head to go", || lab.pods("head").is_empty());
    let event = lab.soon("the event", || lab.events("SuspendedByPolicy").pop());
    assert_contains(&event["note"], &lab.mode_name("idle"));
}

//! The objects that a supervisor creates, and those that a validation looks up.

use rayprism_api::Violation;
use serde_json::{Value, json};

use super::given::{Life, config_map};
use crate::testing::guests::ScriptedPolicy;
use crate::testing::{template, with};

fn wanted(name: &str, policy: &str, lasts: &str) -> Value {
    let object = with(config_map(), json!({"metadata": {"name": name}, "data": {"a": "1"}}));
    json!({"policy": policy, "lasts": lasts, "object": object})
}

#[test]
fn only_an_object_that_lasts_for_the_job_outlives_a_retry() {
    let mut life = Life::of_job(json!({"backoffLimit": 1}));
    life.supervisor(
        "volume",
        |_| json!({"objects": [wanted("kept", "createOnce", "job"), wanted("scratch", "createOnce", "attempt")]}),
    );
    life.settle();
    life.fail();
    let made = ["kept", "scratch", "scratch"].map(|name| format!("Created ConfigMap {name}"));
    assert_eq!(life.said("CreatedConfigMap"), made);
    assert_eq!(life.said("DeletedConfigMap"), ["Deleted ConfigMap scratch"]);
}

#[test]
fn what_is_created_once_stays_gone_and_what_is_applied_is_put_right() {
    let mut life = Life::of_job(json!({}));
    let views = life.supervisor(
        "maker",
        |_| json!({"objects": [wanted("applied", "apply", "job"), wanted("once", "createOnce", "job")]}),
    );
    life.settle();
    assert!(life.said("UpdatedConfigMap").is_empty());

    life.remove("ConfigMap", "once");
    life.put(with(
        life.all("ConfigMap")[0].clone(),
        json!({"data": {"a": "by hand"}}),
    ));
    life.restart_operator();
    let data: Vec<_> = life.all("ConfigMap").iter().map(|object| &object["data"]).collect();
    assert_eq!(data, [&json!({"a": "1"})]);
    assert_eq!(life.said("UpdatedConfigMap").len(), 1);
    assert_eq!(views.lock().last().unwrap()["objects"][1]["state"], "gone");
}

#[test]
fn a_supervisors_pods_pass_the_gate_and_are_not_the_modes() {
    for (image, is_made) in [("ray", true), ("forbidden", false)] {
        let mut life = Life::of_job(json!({"backoffLimit": 1}));
        life.supervisor("maker", move |_| {
            let template = with(template(), json!({"spec": {"containers": [{"name": "a", "image": image}]}}));
            let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "side"}, "spec": {"template": template}});
            json!({"objects": [{"policy": "createOnce", "lasts": "job", "object": job}]})
        });
        let images = ScriptedPolicy::new(|subject| {
            let is_forbidden = subject.templates.contains("forbidden");
            Ok(Vec::from_iter(
                is_forbidden.then(|| Violation::new("templates[0]", "no")),
            ))
        });
        life.policy("images", json!({}), images);
        life.settle();
        life.fail();
        assert_eq!((life.phase(), life.all("Job").len()), ("Running", is_made.into()));
    }
}

#[test]
fn guests_workloads_nest_three_deep() {
    for (depth, children) in [(2, 1), (3, 0)] {
        let mut life = Life::of_job(json!({}));
        let planned = json!({"depth": depth}).to_string();
        life.edit(json!({"metadata": {"annotations": {"rayprism.dev/planned": planned}}}));
        life.supervisor("breeder", |_| {
            let metadata = json!({"name": "child", "annotations": {"rayprism.dev/retryOn": "Never"}});
            let child = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata});
            json!({"objects": [{"policy": "createOnce", "object": child}]})
        });
        life.settle();
        assert_eq!(life.all("RayJob").len(), children);
    }
}

#[test]
fn a_validation_follows_what_it_has_looked_up() {
    let mut guest = ScriptedPolicy::new(|subject| {
        let is_listed = subject.extensions.contains("listed");
        Ok(Vec::from_iter(
            (!is_listed).then(|| Violation::new("spec", "not on the list")),
        ))
    });
    let declared = json!({"validatesWithLookups": true, "looksUp": [config_map()]});
    guest.descriptor.extensions = serde_json::from_value(declared).unwrap();
    guest.lookups = serde_json::from_value(json!([with(config_map(), json!({"name": "list"}))])).unwrap();
    let mut life = Life::of_job(json!({}));
    life.policy("allow", json!({}), guest);

    for (entry, phase) in [("other", "ValidationFailed"), ("listed", "Running")] {
        life.put(with(
            config_map(),
            json!({"metadata": {"name": "list"}, "data": {"a": entry}}),
        ));
        assert_eq!(life.phase(), phase);
    }
}

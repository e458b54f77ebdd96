//! Rules that need no guest of one's own, or that read the cluster.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::waits::assert_ready;
use crate::lab::{Lab, assert_contains};
use crate::manifests::*;

#[test]
fn a_cel_rule_of_one_line_is_enforced() {
    let lab = Lab::new("cel");
    let rule = json!({"expression": "totals.workers <= 8", "message": "eight workers are enough"});
    assert_ready(&lab.apply_policy("few", builtin("Cel", json!({"rules": [rule]}))));
    let with_workers = |name, workers| {
        let mut spec = unschedulable(with_workers(workers));
        spec["workerGroupSpecs"][0]["maxReplicas"] = json!(workers);
        job(name, "HTTPMode", "true", spec)
    };
    lab.apply(&list([with_workers("eight", 8), with_workers("nine", 9)]));

    lab.job_soon_in("nine", "ValidationFailed");
    lab.assert_refused("nine", "few", &["eight workers are enough"]);
    lab.job_soon_in("eight", "Initializing");
    lab.soon_true("the workers of one job", || lab.pods("worker").len() == 8);
}

#[test]
fn an_allow_list_follows_the_edits_of_its_config_map() {
    let lab = Lab::new("allow-list");
    let allow = |images: &str| {
        let metadata = json!({"name": "allowed"});
        lab.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"images": images}}));
    };
    allow("registry.example.com/");
    let status = lab.apply_policy(
        "listed",
        json!({
            "source": {"file": policy_component("allow-list")},
            "config": {"namespace": lab.namespace, "name": "allowed"},
            "readableKinds": [{"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [lab.namespace]}],
        }),
    );
    assert_ready(&status);
    let idle_job = |name| job(name, "HTTPMode", "true", unschedulable(head_only()));
    lab.apply(&idle_job("early"));
    lab.job_soon_in("early", "ValidationFailed");
    lab.assert_refused("early", "listed", &[IMAGE]);
    assert_eq!(lab.list(&Kind::RAY_CLUSTER), Vec::<Value>::new());

    // Nobody touches the job or the policy.
    allow("registry.example.com/\nrayproject/");
    lab.job_soon_in("early", "Initializing");

    allow("registry.example.com/");
    lab.soon_true("the violation", || {
        lab.policy("listed")["status"]["violators"][0]["name"] == "early"
    });
    lab.apply(&idle_job("late"));
    assert_contains(&lab.job_soon_in("late", "ValidationFailed")["status"]["message"], IMAGE);
}

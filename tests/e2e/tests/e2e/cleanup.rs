//! What goes once a job is over. A deadline ends these jobs, so none needs Ray.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::manifests::*;

fn doomed(name: &str) -> Value {
    job(name, "K8sJobMode", "true", unschedulable(with_workers(1))).with(json!({"activeDeadlineSeconds": 3}))
}

#[test]
fn deletion_rules_take_effect_in_stages() {
    let lab = Lab::new("stages");
    let rule =
        |policy, ttl| json!({"policy": policy, "condition": {"jobDeploymentStatus": "Failed", "ttlSeconds": ttl}});
    let rules = [
        rule("DeleteWorkers", 2),
        rule("DeleteCluster", 14),
        rule("DeleteSelf", 24),
    ];
    lab.apply(&doomed("staged").with(json!({"deletionStrategy": {"deletionRules": rules}})));
    let left = || {
        [
            lab.pods("worker").len(),
            lab.pods("head").len(),
            lab.list(&Kind::RAY_JOB).len(),
        ]
    };
    for stage in [[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]] {
        lab.until_true(&format!("workers, heads and jobs to be {stage:?}"), || left() == stage);
    }
}

#[test]
fn the_older_policies_go_by_rays_result_alone_and_shutdown_waits_for_its_ttl() {
    let lab = Lab::new("policies");
    let pair = json!({"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteSelf"}});
    let delayed = json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": 12});
    lab.apply(&list([
        doomed("no-result").with(json!({"deletionStrategy": pair})),
        doomed("delayed").with(delayed),
    ]));
    lab.job_fails("delayed", "DeadlineExceeded");
    lab.for_a_while(4, "both clusters stay", || lab.list(&Kind::RAY_CLUSTER).len() == 2);
    lab.until_true("one to go", || lab.list(&Kind::RAY_CLUSTER).len() == 1);
    assert_eq!(
        lab.list(&Kind::RAY_CLUSTER)[0]["metadata"]["name"],
        lab.job("no-result")["status"]["rayClusterName"]
    );
}

/// Volcano itself is not here: only its kind, with any fields.
#[test]
fn a_finished_job_gives_its_volcano_group_back() {
    let mut lab = Lab::without_operator("volcano");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    lab.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "podgroups.scheduling.volcano.sh"},
        "spec": {
            "group": "scheduling.volcano.sh",
            "scope": "Namespaced",
            "names": {"kind": "PodGroup", "plural": "podgroups"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    lab.start_operator(&["--batch-scheduler=volcano"]);
    lab.apply(&job("gang", "K8sJobMode", "true", with_workers(2)).with(json!({"shutdownAfterJobFinishes": true})));
    let size = || {
        lab.find(&Kind::VOLCANO_GROUP, "ray-gang-pg")
            .map(|mut group| group["spec"].take())
    };
    assert_eq!(lab.until("the group", size)["minMember"], 3);
    lab.patch("rayjob", "gang", json!({"spec": {"activeDeadlineSeconds": 1}}));
    lab.until_true("it to shrink", || {
        size() == Some(json!({"minMember": 0, "minResources": {}}))
    });
}

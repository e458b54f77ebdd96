//! For each state, a table of what is observed and the whole decision that follows.

use rayprism_api::{Kind, RayCluster, RayClusterStatus, keys};
use serde_json::{Value, json};

use super::decide::decide;
use super::memory::Memory;
use super::observe::{Sources, observe};
use crate::config::Config;
use crate::decision::Effect;
use crate::policy::NoPolicies;
use crate::testing::{NOW, Objects, ago, assert_rows, lines, object, ready_pod, template, with};

/// Returns the decision about a cluster with one worker, after `patch`, once its Service is there.
fn decided(patch: Value, pods: &[Value]) -> Vec<String> {
    let workers =
        json!([{"groupName": "small", "replicas": 1, "minReplicas": 0, "maxReplicas": 5, "template": template()}]);
    let spec = json!({"rayVersion": "2.9.0", "headGroupSpec": {"template": template()}, "workerGroupSpecs": workers});
    let cluster = with(object(&Kind::RAY_CLUSTER, "ray", "job"), json!({"spec": spec}));
    let cluster = with(cluster, patch);
    let cluster: RayCluster = serde_json::from_str(&cluster.to_string()).unwrap();
    let decide_in = |world: &Objects| {
        let sources = Sources {
            now: NOW,
            config: &Config::default(),
            world,
            policies: &NoPolicies,
            new_token: &String::new,
        };
        decide(&observe(&cluster, &Memory::default(), &sources)).0
    };
    let mut world = Objects(pods.to_vec());
    for effect in decide_in(&world).effects {
        if let Effect::Create(draft) = effect
            && draft.target.kind == Kind::SERVICE
        {
            world.0.push(draft.body);
        }
    }
    lines(&decide_in(&world), describe)
}

/// Names the conditions that are true, and then the state.
fn describe(status: &RayClusterStatus) -> String {
    let true_conditions = status
        .conditions
        .0
        .iter()
        .filter(|condition| condition.status == "True");
    let names: Vec<_> = true_conditions.map(|condition| condition.r#type.as_str()).collect();
    format!("{} {}", names.join(" "), status.state)
}

fn head(name: &str) -> Value {
    ready_pod(name, "ray", "head", keys::HEAD_GROUP)
}

fn worker(name: &str, group: &str) -> Value {
    ready_pod(name, "ray", "worker", group)
}

#[test]
fn active() {
    let with_head = |pods: &[Value]| decided(json!({}), &[&[head("h")], pods].concat());
    let dead = with(worker("w", "small"), json!({"status": {"phase": "Failed"}}));
    let unready = with(worker("unready", "small"), json!({"status": {"conditions": []}}));
    let suspending = json!([
        {"type": "RayClusterSuspending", "status": "True", "reason": "", "message": "", "lastTransitionTime": ago(1)},
    ]);
    let ran_once =
        json!({"metadata": {"annotations": {keys::HEAD_RUNS_ONCE: "true"}}, "status": {"head": {"podName": "h"}}});
    assert_rows([
        (
            "the head and the workers start together",
            decided(json!({}), &[]),
            &[
                "create Pod in headgroup",
                "event CreatedHeadPod",
                "create Pod in small",
                "event CreatedWorkerPod",
                "wake in 300 s",
            ][..],
        ),
        (
            "all is there",
            with_head(&[worker("w", "small")]),
            &["status HeadPodReady RayClusterProvisioned ready", "wake in 300 s"],
        ),
        (
            "a dead worker goes before its replacement comes",
            with_head(&[dead]),
            &["delete Pod w", "event DeletedWorkerPod", "wake in 300 s"],
        ),
        (
            "of one too many, the unready one goes",
            with_head(&[unready, worker("w", "small")]),
            &["delete Pod unready", "event DeletedWorkerPod", "wake in 300 s"],
        ),
        (
            "a group that the spec no longer has",
            with_head(&[worker("old", "large"), worker("w", "small")]),
            &["delete Pod old", "event DeletedWorkerPod", "wake in 300 s"],
        ),
        (
            "a suspension that has begun finishes, whatever the spec says",
            decided(
                json!({"status": {"conditions": suspending}}),
                &[head("h"), worker("w", "small")],
            ),
            &["delete Pod h", "delete Pod w", "event DeletedPod", "wake in 300 s"],
        ),
        (
            "a head that runs once is not replaced",
            decided(ran_once.clone(), &[]),
            &["confirm absent Pod h", "status HeadPodLost", "wake in 300 s"],
        ),
        (
            "a head that runs once is not replaced after a suspension",
            decided(
                with(
                    ran_once.clone(),
                    json!({"spec": {"suspend": true}, "status": {"conditions": suspending}}),
                ),
                &[],
            ),
            &["status HeadPodLost RayClusterSuspended suspended", "wake in 300 s"],
        ),
        (
            "a head that runs once comes before its workers",
            decided(with(ran_once.clone(), json!({"status": null})), &[]),
            &["create Pod in headgroup", "event CreatedHeadPod", "wake in 300 s"],
        ),
        (
            "the workers follow once that head is on record",
            decided(
                ran_once,
                &[with(
                    head("h"),
                    json!({"spec": {"schedulingGates": [{"name": keys::UNRECORDED_HEAD}]}}),
                )],
            ),
            &[
                "patch Pod h: spec",
                "create Pod in small",
                "event CreatedWorkerPod",
                "wake in 300 s",
            ],
        ),
    ]);
}

#[test]
fn foreign_deleting_and_invalid() {
    let headless = json!({"spec": {"headGroupSpec": {"template": {"spec": {"containers": []}}}}});
    assert_rows([
        (
            "another controller's",
            decided(json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}}), &[]),
            &[][..],
        ),
        (
            "one that is going gets no Pods",
            decided(json!({"metadata": {"deletionTimestamp": ago(1)}}), &[]),
            &[],
        ),
        (
            "nor does an invalid one, whose status follows in a moment",
            decided(headless, &[]),
            &["warning InvalidRayClusterSpec", "wake in 2 s"],
        ),
    ]);
}

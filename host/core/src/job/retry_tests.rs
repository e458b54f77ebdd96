//! A retry under a policy, over two decisions that share their memory.

use std::sync::Arc;

use rayprism_api::guest::{ClusterPlan, Plan};
use rayprism_api::{Json, Kind, Phase, RayJob, Violation, keys};
use serde_json::{Value, json};

use super::decide::decide;
use super::memory::Memory;
use super::observe::{Sources, observe};
use crate::config::Config;
use crate::policy::{Policy, PolicyState};
use crate::testing::guests::{PolicyList, ScriptedMode, ScriptedPolicy};
use crate::testing::{NOW, Objects, ago, template};

/// Returns a mode that asks for one more worker with each attempt.
fn growing_mode() -> ScriptedMode {
    ScriptedMode::new(|snapshot| {
        let group = json!({"groupName": "g", "replicas": snapshot.attempt.number, "template": template()});
        let patch = json!([{"op": "add", "path": "/spec/workerGroupSpecs", "value": [group]}]);
        Ok(Plan {
            cluster: ClusterPlan::Create(Json::of(&patch)),
            ..Plan::default()
        })
    })
}

/// Returns a policy that allows one worker.
fn one_worker_policy() -> Policy {
    let guest = ScriptedPolicy::new(|subject| {
        let totals: Value = serde_json::from_str(&subject.totals).unwrap();
        if totals["workers"] == 1 {
            return Ok(Vec::new());
        }
        Ok(vec![Violation::new("cluster.spec", "has too many workers")])
    });
    Policy::new("cap", Default::default(), PolicyState::Ready(Arc::new(guest)))
}

/// Returns a job whose first attempt is in that phase.
fn first_attempt(phase: Phase) -> RayJob {
    let record = json!({"uid": "job", "number": 1, "jobId": "id", "cluster": "ray", "mode": "Mode", "revision": "r1"});
    let job = json!({
        "metadata": {"namespace": "n", "name": "job", "uid": "job", "annotations": {keys::ATTEMPT: record.to_string()}},
        "spec": {
            "entrypoint": "true",
            "submissionMode": "Mode",
            "backoffLimit": 1,
            "rayClusterSpec": {"headGroupSpec": {"template": template()}},
        },
        "status": {"jobDeploymentStatus": phase, "jobId": "id", "rayClusterName": "ray", "startTime": ago(10)},
    });
    serde_json::from_str(&job.to_string()).unwrap()
}

#[test]
fn a_retry_that_asks_for_more_is_denied_before_it_starts() {
    let modes = growing_mode();
    let policies = PolicyList::from(one_worker_policy());
    let config = Config::default();
    let world = Objects(Vec::new());
    let sources = Sources {
        now: NOW,
        config: &config,
        world: &world,
        modes: &modes,
        policies: &policies,
        ray: None,
    };

    let starting = first_attempt(Phase::Initializing);
    let (first, memory) = decide(&observe(&starting, &Memory::default(), sources));
    let mut written = first.kubernetes.effects.iter().filter_map(|effect| effect.written());
    assert!(written.any(|target| target.kind == Kind::RAY_CLUSTER));

    let (retry, _) = decide(&observe(&first_attempt(Phase::Retrying), &memory, sources));
    let status = retry.kubernetes.status.unwrap();
    assert_eq!(status.phase, Phase::ValidationFailed);
    assert!(status.message.contains("has too many workers"), "{}", status.message);
}

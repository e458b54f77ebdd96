//! A table of what is observed of a pool, and the whole decision that follows.

use rayprism_api::{RayClusterPool, keys};
use serde_json::{Value, json};

use super::decide::{PoolDecision, decide};
use super::inspection::{Inspection, Inspections};
use super::memory::Memory;
use super::observe::{Sources, observe};
use crate::config::Config;
use crate::policy::NoPolicies;
use crate::testing::{NOW, Objects, ago, assert_rows, lines, pool, warm_cluster, with};

/// Returns the decision about the pool. For each of its clusters, `clusters` has a patch to a warm one, and what Ray
/// says of it.
fn decision(pool: Value, clusters: &[(Value, Option<Inspection>)]) -> Vec<String> {
    let mut world = Objects(Vec::new());
    let mut inspections = Inspections::new();
    for ((patch, inspection), name) in clusters.iter().zip(["a", "b", "c"]) {
        let [cluster, head] = warm_cluster(name);
        world.0.extend([with(cluster, patch.clone()), head]);
        if let Some(inspection) = inspection {
            inspections.insert(format!("{name}-head.0"), inspection.clone());
        }
    }
    let pool: RayClusterPool = serde_json::from_str(&pool.to_string()).unwrap();
    let sources = Sources {
        now: NOW,
        config: &Config::default(),
        world: &world,
        policies: &NoPolicies,
        inspections: &inspections,
    };
    let (decision, _) = decide(&observe(&pool, &Memory::default(), &sources));
    describe(&decision)
}

fn describe(decision: &PoolDecision) -> Vec<String> {
    let mut lines = lines(&decision.kubernetes, |status| {
        let ready = &status.conditions.0[0];
        format!(
            "{}/{} {} {}",
            status.ready_replicas, status.replicas, ready.reason, ready.message
        )
    });
    for task in decision.inspections.values() {
        let verb = if task.warms_up { "warm up" } else { "inspect" };
        lines.push(format!("{verb} {}", task.dashboard.pod));
    }
    lines
}

#[test]
fn a_pool() {
    let metadata = |patch: Value| json!({"metadata": patch});
    let warm = (json!({}), None);
    let cold = metadata(json!({"annotations": {keys::WARMED_HEAD: null}}));
    let old = (metadata(json!({"creationTimestamp": ago(86_400)})), None);
    let stuck = json!({"metadata": cold["metadata"], "status": {"state": "", "reason": "No node fits."}});
    const CREATE: [&str; 2] = ["create RayCluster", "event CreatedRayCluster"];
    const DELETE: [&str; 2] = ["delete RayCluster a if unchanged", "event DeletedRayCluster"];
    let rows: [(_, _, &[&str]); _] = [
        (
            "starts a few at a time",
            decision(pool(50), &[]),
            CREATE.repeat(4).leak(),
        ),
        (
            "is full",
            decision(pool(1), &[(json!({}), Some(Inspection::Warm))]),
            &["status 1/1 Ready", "wake in 86340 s", "inspect a-head"],
        ),
        (
            "has Ray run a job first",
            decision(pool(1), &[(cold.clone(), None)]),
            &[
                "status 0/1 Starting 1 cluster(s) are starting.",
                "wake in 240 s",
                "warm up a-head",
            ],
        ),
        (
            "and then offers the cluster",
            decision(pool(1), &[(cold.clone(), Some(Inspection::Warm))]),
            &["patch RayCluster a: annotations", "wake in 240 s", "warm up a-head"],
        ),
        (
            "says what blocks a cluster",
            decision(pool(1), &[(stuck.clone(), None)]),
            &[
                "status 0/1 Blocked RayCluster a: No node fits.",
                "wake in 240 s",
                "warm up a-head",
            ],
        ),
        (
            "gives up on a cluster that stays blocked",
            decision(
                pool(1),
                &[(with(stuck, metadata(json!({"creationTimestamp": ago(300)}))), None)],
            ),
            &DELETE,
        ),
        (
            "deletes one that was used",
            decision(pool(1), &[(json!({}), Some(Inspection::Used("x".into())))]),
            &DELETE,
        ),
        (
            "deletes one whose Ray has restarted",
            decision(pool(1), &[(json!({}), Some(Inspection::Empty))]),
            &DELETE,
        ),
        (
            "deletes one with another head",
            decision(
                pool(1),
                &[(metadata(json!({"annotations": {keys::WARMED_HEAD: "x.0"}})), None)],
            ),
            &DELETE,
        ),
        (
            "deletes one that was edited",
            decision(pool(1), &[(metadata(json!({"generation": 2})), None)]),
            &DELETE,
        ),
        (
            "deletes one that is outdated",
            decision(
                with(pool(1), json!({"spec": {"rayClusterSpec": {"rayVersion": "2.9"}}})),
                std::slice::from_ref(&warm),
            ),
            &DELETE,
        ),
        (
            "deletes one of two that are old",
            decision(pool(2), &[old.clone(), old]),
            &[DELETE[0], DELETE[1], "inspect b-head"],
        ),
        (
            "deletes a surplus, the unready first",
            decision(pool(1), &[(cold, None), warm.clone()]),
            &[DELETE[0], DELETE[1], "wake in 240 s", "inspect b-head"],
        ),
        (
            "invalid, it creates nothing and keeps what it has",
            decision(with(pool(2), json!({"spec": {"maxAgeSeconds": 1}})), &[warm]),
            &[
                "warning InvalidSpec",
                "status 1/1 InvalidSpec spec.maxAgeSeconds: must be at least 600 [InvalidSpec]",
                "inspect a-head",
            ],
        ),
    ];
    assert_rows(rows);
}

//! Making the Pods of a cluster that came from a pool its job's.
//!
//! A Pod that was made for the pool has its label until then, and the cluster is not ready while any has.

use rayprism_api::pool::Taken;
use rayprism_api::{Json, Kind, Pod, keys};
use serde_json::json;

use super::observe::Observed;
use super::outcome::Outcome;
use super::workers::{DELETION, PODS_PER_RECONCILE};
use crate::decision::{Draft, Effect, replacing};
use crate::failed_writes::WriteError;
use crate::template::Node;

pub(super) fn hand_over_pods(seen: &Observed, out: &mut Outcome) {
    let (Some(taken), blueprint) = (&seen.taken, seen.blueprint()) else {
        return;
    };
    for pod in seen
        .pods_of_pool()
        .filter(|pod| !pod.metadata.is_deleting())
        .take(PODS_PER_RECONCILE)
    {
        let mut kept = seen
            .spec
            .worker_group_specs
            .iter()
            .filter(|it| taken.kept_groups.contains(&it.group_name));
        match kept.find(|group| pod.metadata.label(keys::GROUP) == Some(&group.group_name)) {
            _ if out
                .actions
                .writes(&Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name)) => {}
            _ if pod.is_head() => relabel(seen, out, taken, pod, &blueprint.head_node()),
            Some(group) => relabel(seen, out, taken, pod, &group.into()),
            None => out.delete_pods([pod], DELETION, "the job that took the cluster asks for other workers"),
        }
    }
    release_held_workers(seen, out, taken);
}

/// Gives each group the job's own `minReplicas`, once its warm workers have had the idle time that new ones get.
fn release_held_workers(seen: &Observed, out: &mut Outcome, taken: &Taken) {
    let metadata = &seen.cluster.metadata;
    let (due, held_workers): (Vec<_>, Vec<_>) = taken
        .held_workers
        .iter()
        .cloned()
        .partition(|held| out.actions.elapsed_or_requeue(held.until));
    if due.is_empty()
        || out
            .actions
            .writes(&Kind::RAY_CLUSTER.named(&metadata.namespace, &metadata.name))
    {
        return;
    }
    // The stored text is edited, so that every other field stays as it was written.
    let mut groups = seen.cluster.spec.value()["workerGroupSpecs"].take();
    for group in groups.as_array_mut().into_iter().flatten() {
        // A value that someone has changed since is theirs.
        let held = due
            .iter()
            .find(|held| group["groupName"] == held.group && group["minReplicas"] == held.replicas);
        if let Some(held) = held {
            group["minReplicas"] = json!(held.min_replicas);
        }
    }
    let taken = Json::of(&Taken {
        held_workers,
        ..taken.clone()
    });
    let patch = json!({"metadata": {"annotations": {keys::TAKEN: taken.text()}}, "spec": {"workerGroupSpecs": groups}});
    if let Err(failure) = out.actions.attempt(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch)) {
        out.actions.warn("FailedToUpdateRayCluster", failure.cause.message);
    }
}

fn relabel(seen: &Observed, out: &mut Outcome, taken: &Taken, pod: &Pod, node: &Node) {
    let (blueprint, target) = (
        seen.blueprint(),
        Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name),
    );
    let labels = replacing(
        taken.pool_labels.iter().map(String::as_str).chain([keys::POOL]),
        &blueprint.pod_labels(node),
    );
    let annotations = replacing(
        taken.pool_annotations.iter().map(String::as_str),
        &blueprint.pod_annotations(node),
    );
    let body = json!({"metadata": {"uid": pod.metadata.uid, "labels": labels, "annotations": annotations}});
    match out.actions.attempt(Effect::Patch(Draft { target, body })) {
        Ok(()) => {}
        // Some annotations can be given only to a new Pod.
        Err(failure) if failure.error == WriteError::Invalid => {
            out.delete_pods([pod], DELETION, &failure.cause.message)
        }
        Err(failure) => out.fail("FailedToUpdatePod", failure.cause),
    }
}

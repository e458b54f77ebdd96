//! Handing the Pods of a pool's cluster over to the job that has taken it.
//!
//! A Pod keeps the pool's label until it has been handed over, and the cluster is not ready while any Pod has it.

use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::pool::{HeldWorkers, Taken};
use rayprism_api::{Json, Kind, Pod, keys};
use serde_json::{Value, json};

use super::observe::Observed;
use super::outcome::Outcome;
use super::workers::{DELETION, PODS_PER_RECONCILE};
use crate::decision::{Draft, Effect, replacing};
use crate::failed_writes::WriteError;
use crate::template::Node;

/// If a job has taken the cluster, relabels the pool's Pods that the job can use, and deletes the others. Also restores
/// the job's own `minReplicas` in each group where that is due.
pub(super) fn hand_over_pods(seen: &Observed, out: &mut Outcome) {
    let Some(taken) = &seen.taken else { return };
    let staying = seen.pods_of_pool().filter(|pod| !pod.metadata.is_deleting());
    for pod in staying.take(PODS_PER_RECONCILE) {
        let target = Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name);
        // This decision already deletes or patches the Pod.
        if out.actions.writes(&target) {
            continue;
        }
        if pod.is_head() {
            relabel(seen, out, taken, pod, &seen.blueprint().head_node());
        } else if let Some(group) = kept_group(seen, taken, pod) {
            relabel(seen, out, taken, pod, &Node::from(group));
        } else {
            out.delete_pods([pod], DELETION, "the job that took the cluster asks for other workers");
        }
    }
    release_held_workers(seen, out, taken);
}

/// Returns the worker's group, if that group's Pods are as the job would have made them.
fn kept_group<'a>(seen: &'a Observed, taken: &Taken, worker: &Pod) -> Option<&'a WorkerGroupSpec> {
    let name = worker.metadata.label(keys::GROUP)?;
    let group = seen
        .spec
        .worker_group_specs
        .iter()
        .find(|group| group.group_name == name)?;
    taken.kept_groups.contains(&group.group_name).then_some(group)
}

/// Replaces the labels and annotations that the pool gave the Pod with the job's. If the API server has rejected that
/// patch as invalid, this deletes the Pod instead.
fn relabel(seen: &Observed, out: &mut Outcome, taken: &Taken, pod: &Pod, node: &Node) {
    let blueprint = seen.blueprint();
    let old_labels = taken.pool_labels.iter().map(String::as_str).chain([keys::POOL]);
    let old_annotations = taken.pool_annotations.iter().map(String::as_str);
    let labels = replacing(old_labels, &blueprint.pod_labels(node));
    let annotations = replacing(old_annotations, &blueprint.pod_annotations(node));

    let target = Kind::POD.named(&pod.metadata.namespace, &pod.metadata.name);
    let body = json!({"metadata": {"uid": pod.metadata.uid, "labels": labels, "annotations": annotations}});
    let Err(failure) = out.actions.attempt(Effect::Patch(Draft { target, body })) else {
        return;
    };
    if failure.error == WriteError::Invalid {
        // Some annotations can be given only to a new Pod.
        out.delete_pods([pod], DELETION, &failure.cause.message);
    } else {
        out.fail("FailedToUpdatePod", failure.cause);
    }
}

/// Gives each held group the job's own `minReplicas` once its time has come, and drops it from the cluster's `Taken`
/// annotation. Asks for a reconcile when the next group is due.
///
/// Until then a higher `minReplicas` gives the warm workers the idle time that new ones get.
fn release_held_workers(seen: &Observed, out: &mut Outcome, taken: &Taken) {
    let mut due = Vec::new();
    let mut still_held = Vec::new();
    for held in &taken.held_workers {
        if out.actions.elapsed_or_requeue(held.until) {
            due.push(held);
        } else {
            still_held.push(held.clone());
        }
    }
    if due.is_empty() {
        return;
    }
    // A second patch for the same version would conflict, and the first one brings another reconcile.
    let metadata = &seen.cluster.metadata;
    if out
        .actions
        .writes(&Kind::RAY_CLUSTER.named(&metadata.namespace, &metadata.name))
    {
        return;
    }

    let groups = groups_after_release(seen, &due);
    let taken = Json::of(&Taken {
        held_workers: still_held,
        ..taken.clone()
    });
    let patch = json!({"metadata": {"annotations": {keys::TAKEN: taken.text()}}, "spec": {"workerGroupSpecs": groups}});
    if let Err(failure) = out.actions.attempt(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch)) {
        out.actions.warn("FailedToUpdateRayCluster", failure.cause.message);
    }
}

/// Returns `workerGroupSpecs` with the job's own `minReplicas` in each group that is `due`. This edits the stored
/// groups rather than the parsed ones, so that every other field stays as it was written.
fn groups_after_release(seen: &Observed, due: &[&HeldWorkers]) -> Value {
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
    groups
}

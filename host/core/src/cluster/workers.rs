//! Keeping each worker group at its size. A replica, which may span several Pods, lives and dies whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::{Pod, keys};

use super::observe::Observed;
use super::outcome::{DeletionReasons, Outcome};
use crate::cause::CauseKind;
use crate::decision::Effect;
use crate::diagnosis;
use crate::time::seconds_after;

pub(super) const DELETION: DeletionReasons = DeletionReasons {
    event: "DeletedWorkerPod",
    condition: "FailedDeleteWorkerPod",
    warning: "FailedToDeleteWorkerPod",
};
/// This bounds a reconcile's time and memory. The next reconcile follows at once.
pub(super) const PODS_PER_RECONCILE: usize = 250;
/// A group's stuck replicas are replaced up to this number, or up to its size if that is larger. Otherwise a finalizer
/// that nobody removes would let its Pods pile up.
const STUCK_REPLICAS: usize = 10;
/// The kubelet kills a Pod as its grace period ends, and needs a moment to remove it.
const REMOVAL_SECONDS: i64 = 5;

/// The Pods of one replica: one for each of its hosts, unless some are missing.
struct Replica<'a> {
    pods: Vec<&'a Pod>,
}

impl Replica<'_> {
    fn index(&self) -> Option<u32> {
        self.pods.first()?.metadata.label(keys::REPLICA_INDEX)?.parse().ok()
    }

    fn is_ready(&self) -> bool {
        self.pods.iter().all(|pod| pod.is_ready())
    }

    fn has_dead_pod(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_dead())
    }

    fn is_deleting(&self) -> bool {
        self.pods.iter().any(|pod| pod.metadata.is_deleting())
    }
}

/// How large a group should be.
#[derive(Clone, Copy)]
struct GroupSize {
    replicas: usize,
    /// How many Pods each replica has.
    hosts: usize,
}

impl GroupSize {
    fn of(seen: &Observed, group: &WorkerGroupSpec) -> Self {
        let replicas = group.desired_replicas();
        if seen.config.gates.multi_host_indexing {
            Self {
                replicas: replicas.unsigned_abs() as usize,
                hosts: group.hosts() as usize,
            }
        } else {
            // No label says which Pods belong together, so each counts as a replica.
            Self {
                replicas: group.pods(replicas) as usize,
                hosts: 1,
            }
        }
    }
}

/// The replicas that a group has, by what becomes of them.
#[derive(Default)]
struct Replicas<'a> {
    /// `workersToDelete` names a Pod of each of these.
    listed: Vec<Replica<'a>>,
    /// Each of these lacks a Pod, or has one that is dead or is being deleted.
    broken: Vec<Replica<'a>>,
    healthy: Vec<Replica<'a>>,
}

impl<'a> Replicas<'a> {
    fn of(group: &WorkerGroupSpec, pods: Vec<&'a Pod>, hosts: usize) -> Self {
        let to_delete: BTreeSet<_> = group
            .scale_strategy
            .iter()
            .flat_map(|strategy| &strategy.workers_to_delete)
            .collect();
        let mut replicas = Self::default();
        for replica in group_into_replicas(pods, hosts) {
            if replica.pods.iter().any(|pod| to_delete.contains(&pod.metadata.name)) {
                replicas.listed.push(replica);
            } else if replica.pods.len() < hosts || replica.has_dead_pod() || replica.is_deleting() {
                replicas.broken.push(replica);
            } else {
                replicas.healthy.push(replica);
            }
        }
        replicas
    }
}

/// Groups Pods by the label that names their replica, and leaves out any that lacks it. If `hosts` is 1, each Pod is a
/// replica and needs no label.
fn group_into_replicas(pods: Vec<&Pod>, hosts: usize) -> impl Iterator<Item = Replica<'_>> {
    let mut by_name = BTreeMap::<&str, Vec<&Pod>>::new();
    for pod in pods {
        if hosts == 1 {
            by_name.entry(&pod.metadata.name).or_default().push(pod);
        } else if let Some(name) = pod.metadata.label(keys::REPLICA_NAME) {
            by_name.entry(name).or_default().push(pod);
        }
    }
    by_name.into_values().map(|pods| Replica { pods })
}

/// Returns whether this is a worker that should have gone by now, as when its node is lost or a finalizer holds it.
pub(super) fn is_stuck(seen: &Observed, pod: &Pod) -> bool {
    pod.is_worker() && removal_deadline(pod).is_some_and(|deadline| deadline <= seen.now)
}

/// Returns when a Pod that is being deleted should be gone. It is `None` until the Pod has a grace period.
fn removal_deadline(pod: &Pod) -> Option<Timestamp> {
    let grace_period_end = pod.metadata.grace_period_end()?;
    Some(seconds_after(grace_period_end, REMOVAL_SECONDS))
}

/// Brings every group a step closer to its size, and deletes the workers of groups that are gone.
pub(super) fn ensure_workers(seen: &Observed, out: &mut Outcome) {
    warn_of_stuck_workers(seen, out);
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for pod in seen.pods.iter().map(Arc::as_ref).filter(|pod| pod.is_worker()) {
        by_group.entry(pod.metadata.label(keys::GROUP)).or_default().push(pod);
    }
    for group in &seen.spec.worker_group_specs {
        let pods = by_group.remove(&Some(group.group_name.as_str())).unwrap_or_default();
        if group.is_suspended() {
            out.delete_pods(pods, DELETION, "the group is suspended");
        } else {
            ensure_group(seen, out, group, pods);
        }
    }
    let without_group = by_group.into_values().flatten();
    out.delete_pods(without_group, DELETION, "the spec no longer has the group");
}

/// Gives one warning for all workers that are past their removal deadline, which names the one whose deadline was last.
/// Asks for a reconcile at the next deadline.
fn warn_of_stuck_workers(seen: &Observed, out: &mut Outcome) {
    let mut stuck = Vec::new();
    for pod in seen.pods.iter().filter(|pod| pod.is_worker()) {
        // No watch reports the end of a grace period.
        if let Some(deadline) = removal_deadline(pod)
            && out.actions.elapsed_or_requeue(deadline)
        {
            stuck.push(pod);
        }
    }
    let latest = stuck.iter().copied().max_by_key(|pod| removal_deadline(pod));
    if let Some(cause) = diagnosis::terminating(latest) {
        let message = format!(
            "{cause}, although its grace period is over. {} worker(s) are stuck so",
            stuck.len()
        );
        out.actions.warn("WorkerPodStuck", message);
    }
}

/// Notes the group's crashes, deletes its broken replicas and those that `workersToDelete` names, and then scales it up
/// or down. `pods` are all of its Pods.
fn ensure_group(seen: &Observed, out: &mut Outcome, group: &WorkerGroupSpec, pods: Vec<&Pod>) {
    let size = GroupSize::of(seen, group);
    out.note_crashes(&group.group_name, pods.iter().copied());
    let replicas = Replicas::of(group, pods, size.hosts);

    // A quota with room for only part of a replica would have it made and deleted without pause, so that counts as a
    // crash, after which the group backs off.
    let is_partial = |replica: &Replica| replica.pods.len() < size.hosts && !replica.is_deleting();
    if replicas.broken.iter().any(is_partial) {
        let message = format!("A replica of group {} did not get all its Pods", group.group_name);
        out.note_crash(&group.group_name, CauseKind::PartialReplica.because(message));
    }
    delete_replicas(
        out,
        &replicas.broken,
        "Ray has stopped in the replica, or one of its hosts is missing",
    );
    delete_replicas(out, &replicas.listed, "named in workersToDelete");
    scale_up(seen, out, group, size, &replicas);
    scale_down(seen, out, size, replicas.healthy);
}

/// Creates the replicas that the group lacks, at the lowest free indices, unless a crash backoff or a policy holds it.
/// It stops at the replica that brings the decision to `PODS_PER_RECONCILE` effects.
fn scale_up(seen: &Observed, out: &mut Outcome, group: &WorkerGroupSpec, size: GroupSize, replicas: &Replicas) {
    // A broken replica holds its place until it is gone or stuck, so no more Pods run than were asked for.
    let (stuck, leaving): (Vec<_>, Vec<_>) = replicas
        .broken
        .iter()
        .partition(|replica| replica.pods.iter().all(|pod| is_stuck(seen, pod)));
    let stuck_beyond_limit = stuck.len().saturating_sub(size.replicas.max(STUCK_REPLICAS));
    let occupied = replicas.healthy.len() + leaving.len() + stuck_beyond_limit;
    let missing = size.replicas.saturating_sub(occupied);
    if missing == 0 {
        return;
    }
    if !out.replacement_due_or_requeue(&group.group_name) || !out.may_create_pod("FailedCreateWorkerPod") {
        return;
    }

    let pods_allowed = PODS_PER_RECONCILE.saturating_sub(out.actions.effects.len());
    let count = missing.min(pods_allowed.div_ceil(size.hosts));
    let used_indices: BTreeSet<_> = replicas
        .healthy
        .iter()
        .chain(leaving)
        .filter_map(Replica::index)
        .collect();
    let free_indices = (0..).filter(|index| !used_indices.contains(index));
    create_replicas(seen, out, group, free_indices.take(count), size.hosts);
}

/// Deletes the healthy replicas beyond the group's size, unless choosing them is left to Ray's autoscaler.
fn scale_down(seen: &Observed, out: &mut Outcome, size: GroupSize, mut healthy: Vec<Replica>) {
    if healthy.len() <= size.replicas {
        return;
    }
    // Under autoscaling only Ray knows which workers are idle, and it names them. But workers that have just come from
    // a pool have never been used, so any of them may go.
    let may_choose =
        !seen.spec.is_autoscaling() || seen.config.random_pod_delete || seen.pods_of_pool().next().is_some();
    if !may_choose {
        return;
    }
    // The replicas that stay are the ready ones with the lowest indices.
    healthy.sort_by_key(|replica| (Reverse(replica.is_ready()), replica.index()));
    delete_replicas(
        out,
        &healthy[size.replicas..],
        "the group has more replicas than it asks for",
    );
}

fn delete_replicas(out: &mut Outcome, replicas: &[Replica], why: &str) {
    let pods = replicas.iter().flat_map(|replica| replica.pods.iter().copied());
    out.delete_pods(pods, DELETION, why);
}

/// Creates a replica for each index, with the policies' mutations, and stops at the first Pod that fails.
fn create_replicas(
    seen: &Observed,
    out: &mut Outcome,
    group: &WorkerGroupSpec,
    indices: impl Iterator<Item = u32>,
    hosts: usize,
) {
    let mutated_spec = out.policies.mutated_spec.clone();
    let blueprint = seen.pod_blueprint(&mutated_spec);
    let mut mutated_groups = blueprint.spec.worker_group_specs.iter();
    let group = mutated_groups
        .find(|mutated| mutated.group_name == group.group_name)
        .unwrap_or(group);

    let mut created = 0;
    for pod in blueprint.worker_pods(group, indices, hosts, names_in_use(seen)) {
        if let Err(failure) = out.actions.attempt(Effect::Create(pod)) {
            out.fail_pod("FailedCreateWorkerPod", "FailedToCreateWorkerPod", failure.cause);
            return;
        }
        created += 1;
    }
    if created > 0 {
        let message = format!("Created {created} Pod(s) in group {}", group.group_name);
        out.actions.report("CreatedWorkerPod", message);
    }
}

/// Returns the names of the cluster's Pods and of its replicas.
fn names_in_use(seen: &Observed) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for pod in &seen.pods {
        names.insert(pod.metadata.name.clone());
        names.extend(pod.metadata.label(keys::REPLICA_NAME).map(String::from));
    }
    names
}

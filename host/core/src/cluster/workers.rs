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
/// Bounds a reconcile's time and memory. The next follows at once.
pub(super) const PODS_PER_RECONCILE: usize = 250;
/// A group's stuck replicas are replaced up to this number, or up to its size if that is larger. Otherwise a finalizer
/// that nobody removes would let its Pods pile up.
const STUCK_REPLICAS: usize = 10;
/// The kubelet kills a Pod as its grace period ends, and needs a moment to remove it.
const REMOVAL_SECONDS: i64 = 5;

struct Replica<'a>(Vec<&'a Pod>);

impl Replica<'_> {
    fn any(&self, test: impl Fn(&Pod) -> bool) -> bool {
        self.0.iter().any(|pod| test(pod))
    }

    fn index(&self) -> Option<u32> {
        self.0.first()?.metadata.label(keys::REPLICA_INDEX)?.parse().ok()
    }
}

/// Whether this worker should have gone by now, as when its node is lost or a finalizer holds it.
pub(super) fn is_stuck(seen: &Observed, pod: &Pod) -> bool {
    pod.is_worker() && removal_deadline(pod).is_some_and(|deadline| deadline <= seen.now)
}

fn removal_deadline(pod: &Pod) -> Option<Timestamp> {
    pod.metadata
        .grace_period_end()
        .map(|end| seconds_after(end, REMOVAL_SECONDS))
}

/// No event marks the end of a grace period, so this also asks for a reconcile then.
fn warn_of_stuck_workers(seen: &Observed, out: &mut Outcome) {
    let workers = seen.pods.iter().filter(|pod| pod.is_worker());
    for deadline in workers
        .filter_map(|pod| removal_deadline(pod))
        .filter(|deadline| seen.now < *deadline)
    {
        out.actions.wake_by(deadline);
    }
    let stuck: Vec<_> = seen.pods.iter().filter(|pod| is_stuck(seen, pod)).collect();
    let latest = stuck.iter().copied().max_by_key(|pod| removal_deadline(pod));
    if let Some(cause) = diagnosis::terminating(latest) {
        let message = format!(
            "{cause}, although its grace period is over. {} worker(s) are stuck so",
            stuck.len()
        );
        out.actions.warn("WorkerPodStuck", message);
    }
}

pub(super) fn ensure_workers(seen: &Observed, out: &mut Outcome) {
    warn_of_stuck_workers(seen, out);
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for pod in seen.pods.iter().map(Arc::as_ref).filter(|pod| pod.is_worker()) {
        by_group.entry(pod.metadata.label(keys::GROUP)).or_default().push(pod);
    }
    for group in &seen.spec.worker_group_specs {
        let members = by_group.remove(&Some(group.group_name.as_str())).unwrap_or_default();
        if group.is_suspended() {
            out.delete_pods(members, DELETION, "the group is suspended");
        } else {
            ensure_group(seen, out, group, members);
        }
    }
    out.delete_pods(
        by_group.into_values().flatten(),
        DELETION,
        "the spec no longer has the group",
    );
}

fn ensure_group(seen: &Observed, out: &mut Outcome, group: &WorkerGroupSpec, members: Vec<&Pod>) {
    let indexed = seen.config.gates.multi_host_indexing;
    let (hosts, desired) = match indexed {
        true => (group.hosts() as usize, group.desired_replicas().unsigned_abs() as usize),
        false => (1, group.pods(group.desired_replicas()) as usize),
    };
    out.note_crashes(&group.group_name, members.iter().copied());

    let listed: BTreeSet<_> = group
        .scale_strategy
        .iter()
        .flat_map(|strategy| &strategy.workers_to_delete)
        .collect();
    let (listed, rest): (Vec<_>, Vec<_>) = replicas(members, hosts)
        .into_iter()
        .partition(|replica| replica.any(|pod| listed.contains(&pod.metadata.name)));
    let (broken, mut sound): (Vec<_>, Vec<_>) = rest
        .into_iter()
        .partition(|replica| replica.0.len() < hosts || replica.any(|pod| pod.is_dead() || pod.metadata.is_deleting()));
    // A quota with room for only part of a replica would otherwise have it made and deleted without pause.
    if broken
        .iter()
        .any(|replica| replica.0.len() < hosts && !replica.any(|pod| pod.metadata.is_deleting()))
    {
        out.note_crash(
            &group.group_name,
            CauseKind::PartialReplica.because(format!(
                "A replica of group {} did not get all its Pods",
                group.group_name
            )),
        );
    }
    delete_replicas(
        out,
        &broken,
        "Ray has stopped in the replica, or one of its hosts is missing",
    );
    delete_replicas(out, &listed, "named in workersToDelete");

    // A broken replica holds its place until it is gone or stuck, so no more Pods run than were asked for.
    let (stuck, leaving): (Vec<_>, Vec<_>) = broken
        .iter()
        .partition(|replica| replica.0.iter().all(|pod| is_stuck(seen, pod)));
    let unreplaced = stuck.len().saturating_sub(desired.max(STUCK_REPLICAS));
    let missing = desired.saturating_sub(sound.len() + leaving.len() + unreplaced);
    if missing > 0 && out.replacement_due_or_requeue(&group.group_name) && out.may_create_pod("FailedCreateWorkerPod") {
        let taken: BTreeSet<_> = sound.iter().chain(leaving).filter_map(Replica::index).collect();
        let room = PODS_PER_RECONCILE
            .saturating_sub(out.actions.effects.len())
            .div_ceil(hosts);
        let indices = (0..).filter(|index| !taken.contains(index)).take(missing.min(room));
        create_replicas(seen, out, group, indices.collect(), hosts);
    }
    // Under autoscaling only Ray knows which workers are idle, and it names them. A pool's have never been used.
    let may_choose =
        || !seen.spec.is_autoscaling() || seen.config.random_pod_delete || seen.pods_of_pool().next().is_some();
    if sound.len() > desired && may_choose() {
        sound.sort_by_key(|replica| (Reverse(replica.0.iter().all(|pod| pod.is_ready())), replica.index()));
        delete_replicas(out, &sound[desired..], "the group has more replicas than it asks for");
    }
}

fn delete_replicas(out: &mut Outcome, replicas: &[Replica], why: &str) {
    out.delete_pods(
        replicas.iter().flat_map(|replica| replica.0.iter().copied()),
        DELETION,
        why,
    );
}

fn create_replicas(seen: &Observed, out: &mut Outcome, group: &WorkerGroupSpec, indices: Vec<u32>, hosts: usize) {
    let (mutated, mut created) = (out.policies.mutated_spec.clone(), 0);
    let blueprint = seen.pod_blueprint(&mutated);
    let group = blueprint
        .spec
        .worker_group_specs
        .iter()
        .find(|it| it.group_name == group.group_name)
        .unwrap_or(group);
    let names = seen
        .pods
        .iter()
        .flat_map(|pod| [Some(&*pod.metadata.name), pod.metadata.label(keys::REPLICA_NAME)]);
    let taken = names.flatten().map(String::from).collect();
    for pod in blueprint.worker_pods(group, indices.into_iter(), hosts, taken) {
        if let Err(failure) = out.actions.attempt(Effect::Create(pod)) {
            out.fail_pod("FailedCreateWorkerPod", "FailedToCreateWorkerPod", failure.cause);
            return;
        }
        created += 1;
    }
    if created > 0 {
        out.actions.report(
            "CreatedWorkerPod",
            format!("Created {created} Pod(s) in group {}", group.group_name),
        );
    }
}

fn replicas(members: Vec<&Pod>, hosts: usize) -> Vec<Replica<'_>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for pod in members {
        let name = if hosts > 1 {
            pod.metadata.label(keys::REPLICA_NAME)
        } else {
            Some(pod.metadata.name.as_str())
        };
        name.into_iter()
            .for_each(|name| by_name.entry(name).or_default().push(pod));
    }
    by_name.into_values().map(Replica).collect()
}

//! Keeping each worker group at its size. A replica, which may span several Pods, lives and dies whole.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::keys;
use rayprism_api::pod::Pod;

use super::{Pass, diagnosis};
use crate::Backoff;
use crate::effect::{Effect, seconds_after};

const DELETION: [&str; 3] = ["DeletedWorkerPod", "FailedDeleteWorkerPod", "FailedToDeleteWorkerPod"];
/// Bounds a pass's time and memory. The next pass follows at once.
const PODS_PER_PASS: usize = 250;
/// A Pod that ran for longer was not in a crash loop.
const SHORT_LIFE_SECONDS: i64 = 60;
/// Longer than the longest backoff and a start, so that a loop is not forgotten while it lasts.
const CRASH_MEMORY_SECONDS: i64 = 600;

/// Pods of one group that died soon after they started.
#[derive(Clone, Debug, Default)]
pub(super) struct Crashes {
    backoff: Backoff,
    last: Timestamp,
    pub cause: String,
}

struct Replica<'a>(Vec<&'a Pod>);

impl Replica<'_> {
    fn any(&self, test: impl Fn(&Pod) -> bool) -> bool {
        self.0.iter().any(|pod| test(pod))
    }

    fn index(&self) -> Option<u32> {
        self.0.first()?.metadata.label(keys::REPLICA_INDEX)?.parse().ok()
    }
}

impl Pass<'_> {
    pub(super) fn ensure_workers(&mut self) {
        let pods = self.pods.clone();
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for pod in pods.iter().map(Arc::as_ref).filter(|pod| pod.is_worker()) {
            by_group.entry(pod.metadata.label(keys::GROUP)).or_default().push(pod);
        }
        for group in &self.blueprint.spec.worker_group_specs {
            let members = by_group.remove(&Some(group.group_name.as_str())).unwrap_or_default();
            if group.is_suspended() {
                self.delete_pods(members, DELETION, "the group is suspended");
            } else {
                self.ensure_group(group, members);
            }
        }
    }

    fn ensure_group(&mut self, group: &WorkerGroupSpec, members: Vec<&Pod>) {
        let indexed = self.blueprint.config.gates.multi_host_indexing;
        let (hosts, desired) = match indexed {
            true => (group.hosts() as usize, group.desired_replicas().unsigned_abs() as usize),
            false => (1, group.pods(group.desired_replicas()) as usize),
        };
        self.note_crashes(&group.group_name, members.iter().copied());

        let listed: BTreeSet<_> =
            group.scale_strategy.iter().flat_map(|strategy| &strategy.workers_to_delete).collect();
        let (listed, rest): (Vec<_>, Vec<_>) = replicas(members, hosts)
            .into_iter()
            .partition(|replica| replica.any(|pod| listed.contains(&pod.metadata.name)));
        let (broken, mut sound): (Vec<_>, Vec<_>) = rest.into_iter().partition(|replica| {
            replica.0.len() < hosts || replica.any(|pod| pod.is_dead() || pod.metadata.is_deleting())
        });
        // A quota with room for only part of a replica would otherwise have it made and deleted without pause.
        if broken.iter().any(|replica| replica.0.len() < hosts && !replica.any(|pod| pod.metadata.is_deleting())) {
            self.note_crash(
                &group.group_name,
                format!("A replica of group {} did not get all its Pods", group.group_name),
            );
        }
        self.delete_replicas(&broken, "Ray has stopped in the replica, or one of its hosts is missing");
        self.delete_replicas(&listed, "named in workersToDelete");

        // A broken replica holds its place until it is gone, so there are never more Pods than were asked for.
        let missing = desired.saturating_sub(sound.len() + broken.len());
        if missing > 0 && self.may_replace(&group.group_name) {
            let taken: BTreeSet<_> = sound.iter().chain(&broken).filter_map(Replica::index).collect();
            let room = PODS_PER_PASS.saturating_sub(self.decision.effects.len()).div_ceil(hosts);
            self.create_replicas(group, (0..).filter(|index| !taken.contains(index)).take(missing.min(room)), hosts);
        }
        // Under autoscaling only Ray knows which workers are idle, and it names them.
        if sound.len() > desired && (!self.blueprint.spec.is_autoscaling() || self.blueprint.config.random_pod_delete) {
            sound.sort_by_key(|replica| (Reverse(replica.0.iter().all(|pod| pod.is_ready())), replica.index()));
            self.delete_replicas(&sound[desired..], "the group has more replicas than it asks for");
        }
    }

    fn delete_replicas(&mut self, replicas: &[Replica], why: &str) {
        self.delete_pods(replicas.iter().flat_map(|replica| replica.0.iter().copied()), DELETION, why);
    }

    fn create_replicas(&mut self, group: &WorkerGroupSpec, indices: impl Iterator<Item = u32>, hosts: usize) {
        let (blueprint, mut created) = (self.blueprint, 0);
        let names =
            self.pods.iter().flat_map(|pod| [Some(&*pod.metadata.name), pod.metadata.label(keys::REPLICA_NAME)]);
        let taken = names.flatten().map(String::from).collect();
        for pod in blueprint.worker_pods(group, indices, hosts, taken) {
            if let Err(refusal) = self.memory.refusals.attempt(Effect::Create(pod), &mut self.decision, self.now) {
                return self.fail(Some("FailedCreateWorkerPod"), "FailedToCreateWorkerPod", refusal.message);
            }
            created += 1;
        }
        if created > 0 {
            self.decision.report("CreatedWorkerPod", format!("Created {created} Pod(s) in group {}", group.group_name));
        }
    }

    pub(super) fn note_crashes<'p>(&mut self, group: &str, pods: impl IntoIterator<Item = &'p Pod>) {
        let died_young = |pod: &&Pod| {
            let life = pod.ray_exit().and_then(|exit| exit.started_at.as_ref().zip(exit.finished_at.as_ref()));
            pod.is_dead() && life.is_none_or(|(start, end)| end.0 < seconds_after(start.0, SHORT_LIFE_SECONDS))
        };
        let Some(pod) = pods.into_iter().filter(|pod| !pod.metadata.is_deleting()).find(died_young) else { return };
        self.note_crash(group, diagnosis::obstacle(pod).unwrap_or_default());
    }

    fn note_crash(&mut self, group: &str, cause: String) {
        let crashes = self.memory.crashes.entry(group.to_owned()).or_default();
        if seconds_after(crashes.last, CRASH_MEMORY_SECONDS) < self.now {
            *crashes = Crashes::default();
        }
        crashes.backoff.fail(self.now);
        crashes.last = self.now;
        crashes.cause = cause;
    }

    /// The first replacement comes at once; further ones back off.
    pub(super) fn may_replace(&mut self, group: &str) -> bool {
        let backoff = self.memory.crashes.get(group).map(|crashes| crashes.backoff).unwrap_or_default();
        backoff.failures <= 1 || self.decision.is_due(backoff.retry_at, self.now)
    }
}

fn replicas(members: Vec<&Pod>, hosts: usize) -> Vec<Replica<'_>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for pod in members {
        let name = if hosts > 1 { pod.metadata.label(keys::REPLICA_NAME) } else { Some(pod.metadata.name.as_str()) };
        name.into_iter().for_each(|name| by_name.entry(name).or_default().push(pod));
    }
    by_name.into_values().map(Replica).collect()
}

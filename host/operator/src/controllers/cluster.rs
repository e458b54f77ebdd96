//! Reconciles RayClusters.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::{Kind, Meta, ObjectRef, Pod, RayJob, RayService, keys};
use rayprism_core::Config;
use rayprism_core::cluster::{self, Memory, Sources};
use tokio::sync::Notify;
use tracing::Span;

use super::supervised::{Supervised, Supervision};
use crate::engine::{Controller, Next, Wakeups, Writer};
use crate::guests::{PolicyCatalog, random_key};
use crate::kube::Result;
use crate::kube::cache::{Change, Item};

pub(crate) struct ClusterController {
    config: Config,
    policies: Arc<PolicyCatalog>,
    supervision: Arc<Supervision>,
    /// This has an entry for each cluster whose head runs once, by the cluster's UID. The value is `None` unless the
    /// latest head was deleted before it had a node, and so never ran. Then it is that head's name.
    unstarted_heads: Mutex<HashMap<String, Option<String>>>,
}

/// What one cluster keeps from one reconcile to the next.
pub(crate) struct State {
    memory: Memory,
    supervised: Supervised,
}

impl Controller for ClusterController {
    const KIND: Kind = Kind::RAY_CLUSTER;
    type State = State;

    fn required_kinds(&self) -> Vec<Kind> {
        vec![Self::KIND, Kind::POD, Kind::SERVICE]
    }

    /// Wakes the clusters that a change concerns, and keeps `unstarted_heads` up to date.
    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Cluster(cluster)) => {
                // The controller's own status writes need no answer, and it leaves those of others alone until
                // something else happens.
                if !changes_only_status(change) {
                    wakeups.wake_one(&Self::KIND, &cluster.metadata);
                }
                self.track_cluster(change);
            }
            Some(Item::Job(job)) => {
                if let Some(Item::Job(old)) = &change.old
                    && self.concerns_jobs_cluster(old, job)
                {
                    wakeups.wake(Self::KIND.named(&job.metadata.namespace, &job.status.ray_cluster_name));
                }
            }
            Some(Item::Service(service)) => self.route_service(change.old.as_ref(), service, wakeups),
            // Policies see a cluster's namespace.
            Some(Item::Other(object)) if object.kind == Kind::NAMESPACE => {
                wakeups.wake_in(&Self::KIND, &object.metadata.name);
            }
            Some(Item::Pod(_)) => self.track_head(change),
            _ => {}
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> State {
        State {
            memory: Memory::default(),
            supervised: Supervised::new(self.supervision.clone(), wake, None),
        }
    }

    fn forget(&self, target: &ObjectRef) {
        // An empty report withdraws the cluster's policy failures.
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("cluster", namespace = target.namespace, cluster = target.name)
    }

    async fn reconcile(self: &Arc<Self>, state: &mut State, mut writer: Writer<'_>) -> Result<Next> {
        let Item::Cluster(cluster) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        let State { memory, supervised } = state;
        supervised.hand_over(&mut memory.supervision);
        memory.head_deleted_before_start = self.head_deleted_before_start(&cluster.metadata);
        let owner = cluster.metadata.controller();
        let owner_name = owner.map(|owner| owner.name.clone()).unwrap_or_default();

        let controller = self.clone();
        let last_memory = memory.clone();
        let calls_guest = !self.policies.is_empty();
        let deciding = writer.decide(calls_guest, move |world, now| {
            let sources = Sources {
                now,
                config: &controller.config,
                world,
                policies: &*controller.policies,
                new_token: &new_token,
            };
            cluster::decide(&cluster::observe(&cluster, &last_memory, &sources))
        });
        let Some((decision, next_memory)) = deciding.await? else {
            // The decision needed a kind that was not yet watched, and that is watched now.
            return Ok(Next::Now);
        };
        *memory = next_memory;
        supervised.set(writer.target, &memory.supervision.tasks);

        let policy_failures = memory.policy_failures().cloned().collect();
        self.policies.report(writer.target, &owner_name, policy_failures);
        writer.carry_out(&decision, &mut memory.pacing).await
    }
}

impl ClusterController {
    pub fn new(config: Config, policies: Arc<PolicyCatalog>, supervision: Arc<Supervision>) -> Self {
        Self {
            config,
            policies,
            supervision,
            unstarted_heads: Mutex::default(),
        }
    }

    /// Says whether a change to a job concerns the cluster that the job's status names.
    fn concerns_jobs_cluster(&self, old: &RayJob, new: &RayJob) -> bool {
        // A cluster from a pool waits for its job to name it.
        if old.status.ray_cluster_name != new.status.ray_cluster_name {
            return true;
        }
        // A head that runs once waits for its job to name it too, or to end.
        let has_other_head = old.status.ray_cluster_status.head.pod_name != new.status.ray_cluster_status.head.pod_name;
        let has_started_or_ended = old.status.phase.is_active() != new.status.phase.is_active();
        if (has_other_head || has_started_or_ended) && self.any_head_runs_once() {
            return true;
        }
        // Policies see a cluster's job.
        is_edited(&old.metadata, &new.metadata) && !self.policies.is_empty()
    }

    /// Wakes the clusters of a service that is new or edited, since policies see a cluster's service.
    fn route_service(&self, old: Option<&Item>, service: &RayService, wakeups: &Wakeups) {
        if self.policies.is_empty() {
            return;
        }
        if old.is_some_and(|old| !is_edited(old.metadata(), &service.metadata)) {
            return;
        }
        let status = &service.status;
        for cluster in [&status.active_service_status, &status.pending_service_status] {
            wakeups.wake(Self::KIND.named(&service.metadata.namespace, &cluster.ray_cluster_name));
        }
    }

    /// Says whether any cluster, in any namespace, has a head that runs once.
    fn any_head_runs_once(&self) -> bool {
        !self.unstarted_heads.lock().is_empty()
    }

    fn head_deleted_before_start(&self, cluster: &Meta) -> Option<String> {
        self.unstarted_heads.lock().get(&cluster.uid)?.clone()
    }

    /// Adds and removes the entries of `unstarted_heads` as clusters come and go.
    fn track_cluster(&self, change: &Change) {
        let old = change.old.as_ref().map(Item::metadata);
        let new = change.new.as_ref().map(Item::metadata);
        let mut heads = self.unstarted_heads.lock();
        if let Some(old) = old
            && new.is_none_or(|new| new.uid != old.uid)
        {
            heads.remove(&old.uid);
        }
        if let Some(new) = new
            && new.flag(keys::HEAD_RUNS_ONCE)
        {
            heads.entry(new.uid.clone()).or_default();
        }
    }

    /// Records in `unstarted_heads` whether a head that runs once was deleted before it had a node. Only the Pod in the
    /// watch's deletion event, `change.last`, can prove that. Any other change to a head resets the entry.
    fn track_head(&self, change: &Change) {
        let Some(Item::Pod(pod)) = change.last.as_ref().or(change.new.as_ref()) else {
            return;
        };
        if !pod.is_head() {
            return;
        }
        let Some(cluster) = pod.metadata.controller() else {
            return;
        };
        let mut heads = self.unstarted_heads.lock();
        let Some(head_deleted_before_start) = heads.get_mut(&cluster.uid) else {
            return;
        };
        let is_deleted = change.last.is_some();
        if is_deleted && waits_for_node(pod) {
            *head_deleted_before_start = Some(pod.metadata.name.clone());
        } else {
            // A new head may have the name of the last, so it wipes what is known of that one.
            *head_deleted_before_start = None;
        }
    }
}

/// Makes a token for a cluster's dashboard.
fn new_token() -> String {
    data_encoding::BASE64.encode(&random_key())
}

fn waits_for_node(pod: &Pod) -> bool {
    let scheduled = pod.condition("PodScheduled");
    pod.status.phase == "Pending" && scheduled.is_some_and(|scheduled| scheduled.status == "False")
}

/// Says whether a workload's author has changed its spec, its labels or its annotations.
fn is_edited(old: &Meta, new: &Meta) -> bool {
    old.generation != new.generation
        || old.labels != new.labels
        || authored_annotations(old).ne(authored_annotations(new))
}

/// Returns all annotations but the attempt record and the supervision record, which the operator writes.
fn authored_annotations(workload: &Meta) -> impl Iterator<Item = (&str, &str)> {
    workload
        .annotations
        .iter()
        .filter(|(key, _)| ![keys::ATTEMPT, keys::SUPERVISION].contains(key))
}

/// Says whether an object has kept its UID, spec, labels, annotations and finalizers, and has not begun to be deleted.
/// Its owners are not compared.
fn changes_only_status(change: &Change) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else {
        return false;
    };
    let old = old.metadata();
    let new = new.metadata();
    old.uid == new.uid
        && old.generation == new.generation
        && old.is_deleting() == new.is_deleting()
        && old.labels == new.labels
        && old.annotations == new.annotations
        && old.finalizers == new.finalizers
}

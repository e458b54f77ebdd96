//! Reconciling RayClusters.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::{Kind, Meta, ObjectRef, RayJob, keys};
use rayprism_core::Config;
use rayprism_core::cluster::{self, Memory, Sources};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Next, Wakeups, Writer};
use crate::guests::{PolicyCatalog, random_key};
use crate::kube::Result;
use crate::kube::cache::{Change, Item};

pub(crate) struct ClusterController {
    config: Config,
    policies: Arc<PolicyCatalog>,
    /// For each cluster whose head runs once, by UID: a head that was deleted before it had a node, and so never ran.
    unstarted_heads: Mutex<HashMap<String, Option<String>>>,
}

impl Controller for ClusterController {
    const KIND: Kind = Kind::RAY_CLUSTER;
    type State = Memory;

    fn required_kinds(&self) -> Vec<Kind> {
        vec![Self::KIND, Kind::POD, Kind::SERVICE]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match (change.item(), &change.old) {
            (Some(Item::Cluster(cluster)), _) => {
                (!is_only_status(change)).then(|| wakeups.wake_one(&Self::KIND, &cluster.metadata));
                self.track_cluster(change);
            }
            // A cluster from a pool waits for its job to name it, and so does a head that runs once. Policies see a
            // cluster's job and its namespace too.
            (Some(Item::Job(job)), Some(Item::Job(old)))
                if old.status.ray_cluster_name != job.status.ray_cluster_name
                    || self.has_recorded_head(old, job)
                    || (is_edited(&old.metadata, &job.metadata) && !self.policies.is_empty()) =>
            {
                wakeups.wake(Self::KIND.named(&job.metadata.namespace, &job.status.ray_cluster_name));
            }
            (Some(Item::Service(service)), old)
                if !self.policies.is_empty()
                    && old
                        .as_ref()
                        .is_none_or(|old| is_edited(old.metadata(), &service.metadata)) =>
            {
                for status in [
                    &service.status.active_service_status,
                    &service.status.pending_service_status,
                ] {
                    wakeups.wake(Self::KIND.named(&service.metadata.namespace, &status.ray_cluster_name));
                }
            }
            (Some(Item::Other(it)), _) if it.kind == Kind::NAMESPACE => wakeups.wake_in(&Self::KIND, &it.metadata.name),
            _ => self.note_unstarted_head(change),
        }
    }

    fn new_state(&self, _wake: Arc<Notify>) -> Memory {
        Memory::default()
    }

    fn forget(&self, target: &ObjectRef) {
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("cluster", namespace = target.namespace, cluster = target.name)
    }

    async fn reconcile(self: &Arc<Self>, memory: &mut Memory, mut writer: Writer<'_>) -> Result<Next> {
        let (this, Item::Cluster(cluster)) = (self.clone(), writer.resource.clone()) else {
            return Ok(Next::Never);
        };
        memory.unstarted_head = self
            .unstarted_heads
            .lock()
            .get(&cluster.metadata.uid)
            .cloned()
            .flatten();
        let (earlier, owner) = (
            memory.clone(),
            cluster
                .metadata
                .controller()
                .map(|it| it.name.clone())
                .unwrap_or_default(),
        );
        let decided = writer.decide(!self.policies.is_empty(), move |world, now| {
            let new_token = &|| data_encoding::BASE64.encode(&random_key());
            let sources = Sources {
                now,
                config: &this.config,
                world,
                policies: &*this.policies,
                new_token,
            };
            cluster::decide(&cluster::observe(&cluster, &earlier, &sources))
        });
        let Some((decision, later)) = decided.await? else {
            return Ok(Next::Now);
        };
        *memory = later;
        self.policies
            .report(writer.target, &owner, memory.policy_failures().to_vec());
        writer.carry_out(&decision, &mut memory.pacing).await
    }
}

impl ClusterController {
    pub fn new(config: Config, policies: Arc<PolicyCatalog>) -> Self {
        Self {
            config,
            policies,
            unstarted_heads: Mutex::default(),
        }
    }

    fn track_cluster(&self, change: &Change) {
        let mut heads = self.unstarted_heads.lock();
        let (old, new) = (
            change.old.as_ref().map(Item::metadata),
            change.new.as_ref().map(Item::metadata),
        );
        if let Some(gone) = old.filter(|old| new.is_none_or(|new| new.uid != old.uid)) {
            heads.remove(&gone.uid);
        }
        if let Some(cluster) = new.filter(|cluster| cluster.flag(keys::HEAD_RUNS_ONCE)) {
            heads.entry(cluster.uid.clone()).or_default();
        }
    }

    /// Whether the job has come to name a head, or has ended, while some cluster's head runs once.
    fn has_recorded_head(&self, old: &RayJob, new: &RayJob) -> bool {
        let place = |job: &RayJob| {
            (
                job.status.ray_cluster_status.head.pod_name.clone(),
                job.status.phase.is_active(),
            )
        };
        !self.unstarted_heads.lock().is_empty() && place(old) != place(new)
    }

    fn note_unstarted_head(&self, change: &Change) {
        if let Some(Item::Pod(pod)) = change.last.as_ref().or(change.new.as_ref())
            && let Some(cluster) = pod.metadata.controller().filter(|_| pod.is_head())
            && let Some(head) = self.unstarted_heads.lock().get_mut(&cluster.uid)
        {
            let has_no_node = pod
                .condition("PodScheduled")
                .is_some_and(|scheduled| scheduled.status == "False");
            // A new head may have the name of the last, so it wipes what is known of that one.
            *head = (change.last.is_some() && pod.status.phase == "Pending" && has_no_node)
                .then(|| pod.metadata.name.clone());
        }
    }
}

fn is_edited(old: &Meta, new: &Meta) -> bool {
    let is_authored = |(key, _): &(&str, &str)| *key != keys::ATTEMPT;
    (old.generation, &old.labels) != (new.generation, &new.labels)
        || old
            .annotations
            .iter()
            .filter(is_authored)
            .ne(new.annotations.iter().filter(is_authored))
}

/// The controller's own status writes need no answer from it, and it leaves others' alone until something happens.
fn is_only_status(change: &Change) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else {
        return false;
    };
    let (old, new) = (old.metadata(), new.metadata());
    (&old.uid, old.generation, old.is_deleting()) == (&new.uid, new.generation, new.is_deleting())
        && (&old.labels, &old.annotations, &old.finalizers) == (&new.labels, &new.annotations, &new.finalizers)
}

//! Who needs to hear of a change.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Meta, ObjectRef};
use tokio::sync::mpsc;

use crate::cache::{Change, Item};

pub(crate) struct Router {
    wakes: mpsc::UnboundedSender<ObjectRef>,
    /// A namespace, a cluster, and a job whose status names that cluster.
    jobs_by_cluster: Mutex<BTreeSet<(String, String, String)>>,
    /// By the UID of their cluster: heads that were deleted before they had a node, and so never ran.
    unstarted_heads: Mutex<HashMap<String, String>>,
}

impl Router {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<ObjectRef>) {
        let (wakes, woken) = mpsc::unbounded_channel();
        (Self { wakes, jobs_by_cluster: Mutex::default(), unstarted_heads: Mutex::default() }, woken)
    }

    /// Asks for a pass over a RayJob, a RayCluster or a SubmissionMode.
    pub fn wake(&self, target: ObjectRef) {
        _ = self.wakes.send(target);
    }

    pub fn unstarted_head(&self, cluster: &Meta) -> Option<String> {
        self.unstarted_heads.lock().get(&cluster.uid).cloned()
    }

    pub fn route(&self, change: &Change) {
        let Some(item) = change.new.as_ref().or(change.old.as_ref()) else { return };
        let Meta { namespace, name, uid, .. } = item.metadata();
        match item {
            Item::Job(_) => {
                self.index_job(change);
                self.wake(Kind::RAY_JOB.named(namespace, name));
            }
            Item::Cluster(_) => {
                if !is_only_status(change) {
                    self.wake(Kind::RAY_CLUSTER.named(namespace, name));
                }
                change.new.is_none().then(|| self.unstarted_heads.lock().remove(uid));
                self.wake_jobs_on(namespace, name);
            }
            Item::Other(object) if namespace.is_empty() => self.wake(object.reference()),
            Item::Pod(_) | Item::Other(_) => {
                self.note_unstarted_head(change);
                // An object that was orphaned or replaced still concerns its former owner.
                let former = change
                    .old
                    .as_ref()
                    .filter(|old| old.metadata().owner_references != item.metadata().owner_references);
                former.into_iter().chain([item]).for_each(|item| self.wake_owners(item));
            }
        }
    }

    fn wake_owners(&self, item: &Item) {
        let metadata = item.metadata();
        let namespace = &metadata.namespace;
        for owner in &metadata.owner_references {
            match (owner.kind.as_str(), metadata.label(keys::ORIGIN_NAME)) {
                ("RayCluster", _) => {
                    if matches!(item, Item::Pod(pod) if pod.is_head()) {
                        self.wake_jobs_on(namespace, &owner.name);
                    }
                    self.wake(Kind::RAY_CLUSTER.named(namespace, &owner.name));
                }
                ("RayJob", _) => self.wake(Kind::RAY_JOB.named(namespace, &owner.name)),
                (_, Some(job)) => self.wake(Kind::RAY_JOB.named(namespace, job)),
                _ => {}
            }
        }
    }

    fn wake_jobs_on(&self, namespace: &str, cluster: &str) {
        let index = self.jobs_by_cluster.lock();
        let from_first = index.range((namespace.to_owned(), cluster.to_owned(), String::new())..);
        for (_, _, job) in from_first.take_while(|entry| entry.0 == namespace && entry.1 == cluster) {
            self.wake(Kind::RAY_JOB.named(namespace, job));
        }
    }

    fn index_job(&self, change: &Change) {
        let entry = |item: &Option<Item>| {
            let job = item.clone()?.into_job()?;
            Some((job.metadata.namespace.clone(), job.status.ray_cluster_name.clone(), job.metadata.name.clone()))
        };
        let (old, new) = (entry(&change.old), entry(&change.new));
        if old != new {
            let mut index = self.jobs_by_cluster.lock();
            old.map(|old| index.remove(&old));
            index.extend(new);
        }
    }

    fn note_unstarted_head(&self, change: &Change) {
        if let Some(Item::Pod(pod)) = &change.last
            && let Some(cluster) = pod.metadata.controller().filter(|_| pod.is_head() && pod.status.phase == "Pending")
            && pod.condition("PodScheduled").is_some_and(|scheduled| scheduled.status == "False")
        {
            self.unstarted_heads.lock().insert(cluster.uid.clone(), pod.metadata.name.clone());
        }
    }
}

/// The controller's own status writes need no answer from it, and it leaves others' alone until something happens.
fn is_only_status(change: &Change) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else { return false };
    let (old, new) = (old.metadata(), new.metadata());
    (&old.uid, old.generation, old.is_deleting()) == (&new.uid, new.generation, new.is_deleting())
        && (&old.labels, &old.annotations, &old.finalizers) == (&new.labels, &new.annotations, &new.finalizers)
}

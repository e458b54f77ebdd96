//! What a job, a cluster or a service needs done for its guests between two decisions: its calls, the questions about
//! Ray's activity, and wake-ups for its workers.

use std::sync::Arc;

use rayprism_api::ObjectRef;
use rayprism_core::supervision::{Memory, Tasks};
use tokio::sync::Notify;

use super::pod_readers::{PodReaders, Subscription};
use crate::calls::{Outbox, Sender};
use crate::kube::cache::Cache;
use crate::ray::{ActivityWatcher, Dashboards, PolledDriver};

/// What all supervised workloads share.
pub(crate) struct Supervision {
    sender: Arc<Sender>,
    dashboards: Arc<Dashboards>,
    cache: Arc<Cache>,
    pub(super) pod_readers: Arc<PodReaders>,
}

/// One workload's part. It allocates and runs nothing until a decision has a task for it, and dropping it ends all.
pub(super) struct Supervised {
    shared: Arc<Supervision>,
    wake: Arc<Notify>,
    driver: Option<PolledDriver>,
    outbox: Outbox,
    activity: Option<Box<ActivityWatcher>>,
    pods: Option<Box<Subscription>>,
}

impl Supervision {
    pub fn new(sender: Sender, dashboards: Arc<Dashboards>, cache: Arc<Cache>) -> Self {
        Self {
            sender: Arc::new(sender),
            dashboards,
            cache,
            pod_readers: Arc::default(),
        }
    }
}

impl Supervised {
    /// `wake` is notified whenever there is something to hand over. Only a job has a `driver`.
    pub fn new(shared: Arc<Supervision>, wake: Arc<Notify>, driver: Option<PolledDriver>) -> Self {
        Self {
            shared,
            wake,
            driver,
            outbox: Outbox::default(),
            activity: None,
            pods: None,
        }
    }

    /// Puts what has come since the last decision into the memory for the next.
    pub fn hand_over(&mut self, memory: &mut Memory) {
        // A decision that no longer supervises the workload leaves these as they are, and must not repeat them.
        memory.tasks = Tasks::default();
        for (id, outcome) in self.outbox.take_outcomes() {
            memory.record_call(id, outcome, self.shared.dashboards.clock.now());
        }
        memory.activity = self.activity.as_ref().and_then(|watcher| watcher.report());
    }

    /// Does what a decision asks. That need not wait for its effects, since it lists only calls that have been saved.
    pub fn set(&mut self, workload: &ObjectRef, tasks: &Tasks) {
        let shared = &self.shared;
        self.outbox.set(&tasks.calls, &shared.sender, &self.wake);

        if tasks.activity.is_some() && self.activity.is_none() {
            let watcher = ActivityWatcher::new(
                shared.dashboards.clone(),
                shared.cache.clone(),
                self.driver.clone(),
                self.wake.clone(),
            );
            self.activity = Some(Box::new(watcher));
        }
        if let Some(watcher) = &mut self.activity {
            watcher.set(tasks.activity.as_ref());
        }

        if !tasks.reads_pods {
            self.pods = None;
        } else if self.pods.is_none() {
            self.pods = Some(Box::new(shared.pod_readers.subscribe(workload.clone())));
            // A worker may have changed since the decision read the Pods.
            self.wake.notify_one();
        }
    }
}

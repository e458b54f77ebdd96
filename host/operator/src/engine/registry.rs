//! The controllers that run, which of them hears of a change, and starting a task for each resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rayprism_api::{Kind, Meta, ObjectRef};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::applier::Applier;
use super::controller::Controller;
use super::lookups::Lookups;
use super::queue::Queue;
use super::task::Task;
use super::wakeups::Wakeups;
use crate::kube::cache::Change;

/// Runs a set of controllers.
pub(crate) struct Engine {
    applier: Applier,
    wakeups: Arc<Wakeups>,
    /// How many reconciles of each kind may run at once.
    concurrency: usize,
    controllers: Vec<Box<dyn AnyController>>,
    /// The kinds that any of the controllers requires.
    pub required_kinds: Vec<Kind>,
}

impl Engine {
    pub fn new(applier: Applier, wakeups: Arc<Wakeups>, concurrency: usize) -> Self {
        Self {
            applier,
            wakeups,
            concurrency,
            controllers: Vec::new(),
            required_kinds: Vec::new(),
        }
    }

    /// Adds a controller. When the engine starts, the resources of earlier controllers are reconciled first.
    pub fn with<C: Controller>(mut self, controller: C) -> Self {
        let required = controller.required_kinds();
        // Each kind is listed only once.
        self.required_kinds.retain(|kind| !required.contains(kind));
        self.required_kinds.extend(required);
        self.controllers.push(Box::new(Registered {
            kind: C::KIND,
            controller: Arc::new(controller),
            queue: Queue::new(self.concurrency),
        }));
        self
    }

    pub fn lookups(&self) -> Arc<Lookups> {
        self.applier.lookups.clone()
    }

    /// Wakes the resources that a change concerns: those that each controller names, those that have looked the object
    /// up, and its owners. A workload wakes its owners only if a guest has asked for it.
    pub fn route(&self, change: &Change) {
        for controller in &self.controllers {
            controller.route(change, &self.wakeups);
        }
        self.applier.lookups.route(change);
        for item in change.owned_versions() {
            self.wake_owners(item.metadata());
        }
    }

    fn wake_owners(&self, object: &Meta) {
        for owner in &object.owner_references {
            if let Some(kind) = self.kinds().find(|kind| kind.kind == owner.kind) {
                self.wakeups.wake(kind.named(&object.namespace, &owner.name));
            }
        }
    }

    /// Reconciles the resources, and gets the key for seals once one of them needs it.
    pub async fn run(&self) {
        tokio::join!(biased; self.dispatch(), self.applier.seal_key.provide(&self.wakeups));
    }

    /// Wakes every existing resource, and then hands each wake-up to its resource's task. A resource that is in the
    /// cache and has no task gets one. This runs until it is dropped, which ends every task.
    async fn dispatch(&self) {
        let mut woken = self.wakeups.open(self.kinds().cloned());
        let mut tasks = JoinSet::new();
        let mut wakers: BTreeMap<ObjectRef, Arc<Notify>> = BTreeMap::new();
        loop {
            let target = tokio::select! {
                biased;
                Some(Ok(ended)) = tasks.join_next() => {
                    wakers.remove(&ended);
                    // The resource may have been created again just as its task ended.
                    ended
                }
                () = self.applier.client.watches.access.changed() => {
                    // Any resource may be waiting for a right, or have to stop for the lack of one.
                    for kind in self.kinds() {
                        self.wakeups.wake_all(kind);
                    }
                    continue;
                }
                Some(target) = woken.recv() => target,
            };
            if let Some(waker) = wakers.get(&target) {
                waker.notify_one();
            } else if let Some(controller) = self.controller_of(&target.kind)
                && self.applier.client.cache.get(&target).is_some()
            {
                let waker = Arc::new(Notify::new());
                wakers.insert(target.clone(), waker.clone());
                tasks.spawn(controller.new_task(self.applier.clone(), target, waker));
            }
        }
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.controllers.iter().map(|controller| controller.kind())
    }

    fn controller_of(&self, kind: &Kind) -> Option<&dyn AnyController> {
        let found = self.controllers.iter().find(|controller| controller.kind() == kind);
        found.map(Box::as_ref)
    }
}

/// What the engine needs of a [`Controller`], in a form that can be a trait object.
trait AnyController: Send + Sync {
    fn kind(&self) -> &Kind;

    fn route(&self, change: &Change, wakeups: &Wakeups);

    /// Returns the task that reconciles `target`. It ends, and gives `target` back, once the resource is gone.
    fn new_task(&self, applier: Applier, target: ObjectRef, wake: Arc<Notify>) -> BoxFuture<'static, ObjectRef>;
}

/// A controller, with the queue in which its resources wait.
struct Registered<C> {
    kind: Kind,
    controller: Arc<C>,
    queue: Arc<Queue>,
}

impl<C: Controller> AnyController for Registered<C> {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        self.controller.route(change, wakeups);
    }

    fn new_task(&self, applier: Applier, target: ObjectRef, wake: Arc<Notify>) -> BoxFuture<'static, ObjectRef> {
        let position = self.queue.join(&target.namespace);
        let task = Task {
            controller: self.controller.clone(),
            applier,
            target,
            wake,
            position,
        };
        task.run().boxed()
    }
}

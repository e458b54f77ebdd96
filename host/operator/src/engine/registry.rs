//! The controllers that run, and which of them hears of a change.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rayprism_api::{Kind, ObjectRef};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::controller::{Controller, Task};
use super::queue::Queue;
use super::{Applier, Wakeups};
use crate::kube::cache::{Change, Item};

pub(crate) struct Engine {
    applier: Applier,
    wakeups: Arc<Wakeups>,
    /// Reconciles at once, for each kind.
    concurrency: usize,
    controllers: Vec<Registered>,
    pub required_kinds: Vec<Kind>,
}

/// A controller, without its type.
struct Registered {
    kind: Kind,
    route: Box<Route>,
    start: Box<Start>,
}

type Route = dyn Fn(&Change, &Wakeups) + Send + Sync;
type Start = dyn Fn(ObjectRef, Arc<Notify>) -> BoxFuture<'static, ObjectRef> + Send + Sync;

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

    /// When the engine starts, the resources of earlier controllers are reconciled first.
    pub fn with<C: Controller>(mut self, controller: C) -> Self {
        let required = controller.required_kinds();
        self.required_kinds.retain(|kind| !required.contains(kind));
        self.required_kinds.extend(required);
        let (controller, queue, applier) = (Arc::new(controller), Queue::new(self.concurrency), self.applier.clone());
        let router = controller.clone();
        let route = Box::new(move |change: &Change, wakeups: &Wakeups| router.route(change, wakeups));
        let start = Box::new(move |target: ObjectRef, wake| {
            let (controller, applier) = (controller.clone(), applier.clone());
            let position = queue.join(&target.namespace);
            Task {
                controller,
                applier,
                target,
                wake,
                position,
            }
            .run()
            .boxed()
        });
        self.controllers.push(Registered {
            kind: C::KIND,
            route,
            start,
        });
        self
    }

    pub fn route(&self, change: &Change) {
        self.controllers
            .iter()
            .for_each(|controller| (controller.route)(change, &self.wakeups));
        for object in change.owned_versions().map(Item::metadata) {
            for owner in &object.owner_references {
                let owners = self
                    .controllers
                    .iter()
                    .filter(|controller| controller.kind.kind == owner.kind);
                owners.for_each(|it| self.wakeups.wake(it.kind.named(&object.namespace, &owner.name)));
            }
        }
    }

    /// Runs until it is dropped, which ends every task.
    pub async fn run(&self) {
        let mut woken = self
            .wakeups
            .open(self.controllers.iter().map(|controller| controller.kind.clone()));
        let (mut tasks, mut wakers) = (JoinSet::new(), BTreeMap::<ObjectRef, Arc<Notify>>::new());
        loop {
            let target = tokio::select! {
                biased;
                Some(Ok(ended)) = tasks.join_next() => {
                    // It may have been created again just as its task ended.
                    wakers.remove(&ended);
                    ended
                }
                () = self.applier.client.watches.access.changed() => {
                    // Any resource may be waiting for a right, or have to stop for the lack of one.
                    for controller in &self.controllers {
                        self.wakeups.wake_all(&controller.kind);
                    }
                    continue;
                }
                Some(target) = woken.recv() => target,
            };
            if let Some(waker) = wakers.get(&target) {
                waker.notify_one();
            } else if let Some(controller) = self
                .controllers
                .iter()
                .find(|controller| controller.kind == target.kind)
                && self.applier.client.cache.get(&target).is_some()
            {
                let wake = wakers.entry(target.clone()).or_default().clone();
                tasks.spawn((controller.start)(target, wake));
            }
        }
    }
}

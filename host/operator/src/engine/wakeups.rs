//! Asking for reconciles.

use std::sync::{Arc, OnceLock};

use rayprism_api::{Kind, Meta, ObjectRef, RayJob};
use tokio::sync::mpsc;

use crate::kube::cache::Cache;

/// Tells the engine which resources to reconcile.
pub(crate) struct Wakeups {
    cache: Arc<Cache>,
    /// This is unset on a standby, where nothing would read what is sent.
    sender: OnceLock<mpsc::UnboundedSender<ObjectRef>>,
}

impl Wakeups {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            sender: OnceLock::new(),
        }
    }

    /// Starts delivering wake-ups. The first are for the existing resources of these kinds, each kind's oldest first.
    pub(super) fn open(&self, kinds: impl IntoIterator<Item = Kind>) -> mpsc::UnboundedReceiver<ObjectRef> {
        let (sender, woken) = mpsc::unbounded_channel();
        // This would fail only at a second call, and the engine runs once.
        _ = self.sender.set(sender);
        for kind in kinds {
            let mut items = self.cache.all(&kind);
            items.sort_by_key(|item| item.metadata().creation_timestamp.clone());
            for item in items {
                self.wake_one(&kind, item.metadata());
            }
        }
        woken
    }

    /// Asks for a reconcile of `target`. Until `open` has been called, as on a standby, the request is dropped.
    pub fn wake(&self, target: ObjectRef) {
        if let Some(sender) = self.sender.get() {
            // This fails only once the engine has stopped.
            _ = sender.send(target);
        }
    }

    pub fn wake_one(&self, kind: &Kind, resource: &Meta) {
        self.wake(kind.named(&resource.namespace, &resource.name));
    }

    pub fn wake_all(&self, kind: &Kind) {
        for item in self.cache.all(kind) {
            self.wake_one(kind, item.metadata());
        }
    }

    pub fn wake_in(&self, kind: &Kind, namespace: &str) {
        for item in self.cache.in_namespace(kind, namespace) {
            self.wake_one(kind, item.metadata());
        }
    }

    pub fn wake_jobs(&self, is_concerned: impl Fn(&RayJob) -> bool) {
        for job in self.cache.jobs() {
            if is_concerned(&job) {
                self.wake_one(&Kind::RAY_JOB, &job.metadata);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::json::Json;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_standby_keeps_nothing_of_what_came_and_went_and_wakes_the_rest_once_it_leads() {
        let cache = Arc::new(Cache::new(|_| {}));
        let wakeups = Wakeups::new(cache.clone());
        for version in 0..1000 {
            let name = format!("job{}", version % 2);
            let metadata = json!({"namespace": "n", "name": name, "uid": name, "resourceVersion": version.to_string()});
            cache.learn(&Kind::RAY_JOB, &Json::of(&json!({"metadata": metadata})));
            wakeups.wake(Kind::RAY_JOB.named("n", &name));
        }
        cache.forget(&Kind::RAY_JOB.named("n", "job0"), "job0");

        let mut woken = wakeups.open([Kind::RAY_JOB]);
        let delivered: Vec<_> = std::iter::from_fn(|| woken.try_recv().ok()).collect();
        assert_eq!(delivered, [Kind::RAY_JOB.named("n", "job1")]);
    }
}

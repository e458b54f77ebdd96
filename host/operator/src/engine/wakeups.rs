//! Asking for reconciles.

use std::sync::{Arc, OnceLock};

use rayprism_api::{Kind, Meta, ObjectRef, RayJob};
use tokio::sync::mpsc;

use crate::kube::cache::Cache;

pub(crate) struct Wakeups {
    cache: Arc<Cache>,
    /// Unset on a standby, where nothing would read what is sent.
    sender: OnceLock<mpsc::UnboundedSender<ObjectRef>>,
}

impl Wakeups {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self {
            cache,
            sender: OnceLock::new(),
        }
    }

    /// Starts delivering, with one for each resource of these kinds that exists, oldest first.
    pub(super) fn open(&self, kinds: impl IntoIterator<Item = Kind>) -> mpsc::UnboundedReceiver<ObjectRef> {
        let (sender, woken) = mpsc::unbounded_channel();
        _ = self.sender.set(sender);
        for kind in kinds {
            let mut items = self.cache.all(&kind);
            items.sort_by_key(|item| item.metadata().creation_timestamp.clone());
            items.iter().for_each(|item| self.wake_one(&kind, item.metadata()));
        }
        woken
    }

    pub fn wake(&self, target: ObjectRef) {
        self.sender.get().map(|sender| sender.send(target));
    }

    pub fn wake_one(&self, kind: &Kind, resource: &Meta) {
        self.wake(kind.named(&resource.namespace, &resource.name));
    }

    pub fn wake_all(&self, kind: &Kind) {
        self.cache
            .all(kind)
            .iter()
            .for_each(|item| self.wake_one(kind, item.metadata()));
    }

    pub fn wake_in(&self, kind: &Kind, namespace: &str) {
        let all = self.cache.all(kind);
        all.iter()
            .map(|item| item.metadata())
            .filter(|it| it.namespace == namespace)
            .for_each(|it| self.wake_one(kind, it));
    }

    pub fn wake_jobs(&self, select: impl Fn(&RayJob) -> bool) {
        self.cache
            .jobs()
            .iter()
            .filter(|job| select(job))
            .for_each(|job| self.wake_one(&Kind::RAY_JOB, &job.metadata));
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
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| woken.try_recv().ok())),
            [Kind::RAY_JOB.named("n", "job1")]
        );
    }
}

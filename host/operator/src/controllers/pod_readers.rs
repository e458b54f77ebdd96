//! Which workloads have a guest that reads their cluster's Pods, and which changes to a worker such a guest can see.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::{Kind, ObjectRef, Pod, keys};

use crate::engine::Wakeups;
use crate::kube::cache::{Change, Item};

#[derive(Default)]
pub(super) struct PodReaders {
    workloads: Mutex<BTreeSet<ObjectRef>>,
}

/// A workload counts as a reader until this is dropped.
pub(super) struct Subscription {
    readers: Arc<PodReaders>,
    workload: ObjectRef,
}

impl PodReaders {
    pub fn subscribe(self: &Arc<Self>, workload: ObjectRef) -> Subscription {
        self.workloads.lock().insert(workload.clone());
        Subscription {
            readers: self.clone(),
            workload,
        }
    }

    /// Returns the cluster of a worker that has changed in what a guest sees of it, unless nobody reads any Pods.
    pub fn changed_cluster(&self, change: &Change) -> Option<ObjectRef> {
        let Some(Item::Pod(pod)) = change.item() else {
            return None;
        };
        if !pod.is_worker() || self.workloads.lock().is_empty() {
            return None;
        }
        if let (Some(Item::Pod(old)), Some(Item::Pod(new))) = (&change.old, &change.new)
            && shown(old) == shown(new)
        {
            return None;
        }
        let owner = pod.metadata.controller()?;
        (owner.kind == Kind::RAY_CLUSTER.kind).then(|| Kind::RAY_CLUSTER.named(&pod.metadata.namespace, &owner.name))
    }

    pub fn wake_if_reading(&self, workload: ObjectRef, wakeups: &Wakeups) {
        if self.workloads.lock().contains(&workload) {
            wakeups.wake(workload);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.readers.workloads.lock().remove(&self.workload);
    }
}

/// Returns the fields of a Pod from which a guest's view of it is made.
fn shown(pod: &Pod) -> impl PartialEq {
    let metadata = &pod.metadata;
    let place = (metadata.label(keys::GROUP), &pod.spec.node_name);
    let state = (&pod.status.phase, pod.is_ready(), metadata.is_deleting());
    let failure = (
        &pod.status.reason,
        &pod.status.message,
        pod.condition("DisruptionTarget"),
    );
    let restarts = pod
        .ray_container()
        .filter(|ray| ray.restart_count > 0 || ray.last_state.is_some())
        .map(|ray| (ray.restart_count, &ray.last_state));
    (place, state, failure, restarts, pod.ray_exit())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn worker(changes: &Value) -> Option<Item> {
        let owner = json!({
            "apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "uid": "u", "controller": true,
        });
        let labels = json!({keys::NODE_TYPE: "worker"});
        let mut pod = json!({
            "metadata": {"namespace": "n", "name": "w", "labels": labels, "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "ray"}]},
            "status": {"phase": "Running"},
        });
        json_patch::merge(&mut pod, changes);
        Some(Item::Pod(Arc::new(serde_json::from_value(pod).unwrap())))
    }

    #[test]
    fn only_a_change_that_a_guest_can_see_concerns_a_reader() {
        let readers = Arc::new(PodReaders::default());
        let subscription = readers.subscribe(Kind::RAY_JOB.named("n", "j"));
        let concerns = |old, new| readers.changed_cluster(&Change { old, new, last: None });
        let condition = |name| json!({"status": {"conditions": [{"type": name, "status": "True"}]}});
        let restart = |name| json!({"status": {"containerStatuses": [{"name": name, "restartCount": 1}]}});
        let plain = || worker(&json!({}));
        for (changes, is_seen) in [
            (json!({"spec": {"nodeName": "a"}}), true),
            (json!({"status": {"phase": "Failed"}}), true),
            (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), true),
            (condition("Ready"), true),
            (condition("DisruptionTarget"), true),
            (restart("ray"), true),
            (restart("sidecar"), false),
            (condition("Initialized"), false),
            (json!({"status": {"podIP": "10.0.0.1"}}), false),
            (json!({"metadata": {"annotations": {"a": "b"}}}), false),
        ] {
            assert_eq!(concerns(plain(), worker(&changes)).is_some(), is_seen, "{changes}");
        }
        assert_eq!(concerns(None, plain()), Some(Kind::RAY_CLUSTER.named("n", "c")));
        assert!(concerns(plain(), None).is_some());

        drop(subscription);
        assert_eq!(concerns(plain(), None), None);
    }
}

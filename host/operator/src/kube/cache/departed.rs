//! The Pods that each cluster has lost, which guests are shown so that they can tell why.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rayprism_api::pod::{PodSpec, PodStatus};
use rayprism_api::text::keep_start;
use rayprism_api::{Meta, Pod, keys};

use super::change::Change;
use super::item::Item;
use super::table::Table;

const PODS_PER_CLUSTER: usize = 32;
/// Guests are shown no more of a message than this.
const MESSAGE_BYTES: usize = 256;

/// The latest Pods that have gone, oldest first, by their cluster's UID.
#[derive(Default)]
pub(super) struct Departed(HashMap<String, VecDeque<Arc<Pod>>>);

impl Departed {
    pub fn of(&self, cluster: &Meta) -> Vec<Arc<Pod>> {
        self.0.get(&cluster.uid).into_iter().flatten().cloned().collect()
    }

    /// Takes in a change of any kind. `clusters` is the table of RayClusters, if there is one yet.
    pub fn note(&mut self, change: &Change, clusters: Option<&Table>) {
        let new = change.new.as_ref().map(Item::metadata);
        let has_gone = |old: &Meta| new.is_none_or(|new| new.uid != old.uid);
        match (change.last.as_ref().or(change.old.as_ref()), &change.new) {
            (Some(Item::Cluster(old)), _) if has_gone(&old.metadata) || new.is_some_and(Meta::is_deleting) => {
                self.0.remove(&old.metadata.uid);
            }
            (Some(Item::Pod(old)), _) if has_gone(&old.metadata) => self.add(old, clusters),
            // To a watch, a Pod that has only lost a label for a while is deleted and then added.
            (None, Some(Item::Pod(returned))) => self.remove(returned),
            _ => {}
        }
    }

    fn add(&mut self, pod: &Pod, clusters: Option<&Table>) {
        let Some(cluster) = staying_cluster_of(pod, clusters) else {
            return;
        };
        // A watch may show the deletion of a Pod that a request has already found gone.
        self.remove(pod);
        let pods = self.0.entry(cluster.uid.clone()).or_default();
        if pods.len() == PODS_PER_CLUSTER {
            pods.pop_front();
        }
        pods.push_back(Arc::new(remains_of(pod)));
    }

    fn remove(&mut self, pod: &Pod) {
        let owner = pod.metadata.controller();
        if let Some(pods) = owner.and_then(|owner| self.0.get_mut(&owner.uid)) {
            pods.retain(|known| known.metadata.uid != pod.metadata.uid);
        }
    }
}

/// Returns the cluster of which the Pod is a node, unless that is gone or is being deleted.
fn staying_cluster_of<'a>(pod: &Pod, clusters: Option<&'a Table>) -> Option<&'a Meta> {
    let owner = pod.metadata.controller()?;
    let cluster = clusters?.get(&pod.metadata.namespace, &owner.name)?.metadata();
    let is_node = pod.is_head() || pod.is_worker();
    (is_node && cluster.uid == owner.uid && !cluster.is_deleting()).then_some(cluster)
}

/// Returns only what says which Pod this was, and how it ended.
fn remains_of(pod: &Pod) -> Pod {
    let Pod { metadata, spec, status } = pod;
    let mut labels = metadata.labels.to_map();
    labels.retain(|key, _| [keys::NODE_TYPE, keys::GROUP].contains(&key.as_str()));

    let mut disruption = pod.condition("DisruptionTarget").cloned();
    if let Some(disruption) = &mut disruption {
        disruption.message = keep_start(&disruption.message, MESSAGE_BYTES);
    }
    let mut ray = pod.ray_container().cloned();
    if let Some(ray) = &mut ray {
        let states = std::iter::once(&mut ray.state).chain(ray.last_state.as_deref_mut());
        for message in states.filter_map(|state| state.terminated.as_mut()?.message.as_mut()) {
            *message = keep_start(message, MESSAGE_BYTES);
        }
    }
    Pod {
        metadata: Meta {
            name: metadata.name.clone(),
            namespace: metadata.namespace.clone(),
            uid: metadata.uid.clone(),
            deletion_timestamp: metadata.deletion_timestamp.clone(),
            labels: labels.into(),
            ..Meta::default()
        },
        spec: PodSpec {
            node_name: spec.node_name.clone(),
            containers: Vec::from_iter(spec.containers.first().cloned()),
            ..PodSpec::default()
        },
        status: PodStatus {
            phase: status.phase.clone(),
            reason: status.reason.clone(),
            message: keep_start(&status.message, MESSAGE_BYTES),
            conditions: Vec::from_iter(disruption),
            container_statuses: Vec::from_iter(ray),
            ..PodStatus::default()
        },
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rayprism_api::{Json, Kind, Object};
    use serde_json::{Value, json};

    use super::super::Cache;
    use super::*;
    use crate::kube::{Filter, Scope};

    fn with_cluster() -> (Cache, Meta) {
        let cache = Cache::new(|_| {});
        let cluster = json!({"metadata": {"namespace": "n", "name": "c", "uid": "c1", "resourceVersion": "1"}});
        let (cluster, _) = cache.learn(&Kind::RAY_CLUSTER, &Json::of(&cluster)).unwrap();
        let pods = Scope {
            kind: Kind::POD,
            namespace: None,
            filter: Filter::All,
        };
        cache.with_table(&Kind::POD, |table| table.add_watch(pods));
        (cache, cluster.metadata().clone())
    }

    fn worker(name: &str, status: &Value) -> Item {
        let owner =
            json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "c", "uid": "c1", "controller": true});
        let labels = json!({keys::NODE_TYPE: "worker"});
        let metadata =
            json!({"namespace": "n", "name": name, "uid": name, "labels": labels, "ownerReferences": [owner]});
        let pod = json!({"metadata": metadata, "status": status});
        Item::new(Object::parse(Kind::POD, &pod.to_string()).unwrap()).unwrap()
    }

    fn come_and_go(cache: &Cache, name: &str, last_status: &Value) {
        cache.edit(&Kind::POD, |table| table.watched(0, worker(name, &json!({}))));
        cache.edit(&Kind::POD, |table| table.watched_deletion(0, worker(name, last_status)));
    }

    #[test]
    fn the_latest_pods_are_kept_as_their_deletions_show_them() {
        let (cache, cluster) = with_cluster();
        let evicted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
        for index in 0..40 {
            come_and_go(&cache, &format!("w{index}"), &evicted);
        }
        let departed = cache.departed_pods(&cluster);
        assert_eq!(departed.len(), PODS_PER_CLUSTER);
        assert_eq!(departed[0].metadata.name, "w8");
        assert!(departed[0].is_worker() && departed[0].condition("DisruptionTarget").is_some());
    }

    #[test]
    fn a_pod_that_comes_back_has_not_departed() {
        let (cache, cluster) = with_cluster();
        come_and_go(&cache, "w", &json!({}));
        cache.edit(&Kind::POD, |table| table.watched(0, worker("w", &json!({}))));
        assert!(cache.departed_pods(&cluster).is_empty());
    }

    #[test]
    fn nothing_is_kept_for_a_cluster_that_is_going_or_gone() {
        let target = Kind::RAY_CLUSTER.named("n", "c");
        for is_gone in [false, true] {
            let (cache, cluster) = with_cluster();
            come_and_go(&cache, "before", &json!({}));
            if is_gone {
                cache.forget(&target, "c1");
            } else {
                cache.mark_deleting(&target, "c1", Timestamp::UNIX_EPOCH);
            }
            come_and_go(&cache, "after", &json!({}));
            assert!(cache.departed_pods(&cluster).is_empty());
        }
    }
}

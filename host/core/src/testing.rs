//! What the tables of decisions share: a world given as values, and a decision as lines of text.

pub mod guests;

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::{Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayJob, keys};
use serde_json::{Value, json};

use crate::{Decision, Effect, World};

pub const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

pub fn ago(seconds: i64) -> Value {
    json!(Timestamp::constant(NOW.as_second() - seconds, 0))
}

/// `base` after a JSON merge patch.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// An object whose UID is its name, controlled by the object of the name `owner`.
pub fn object(kind: &Kind, name: &str, owner: &str) -> Value {
    let owners = json!([{"apiVersion": "", "kind": "", "name": owner, "uid": owner, "controller": true}]);
    let metadata = json!({"namespace": "n", "name": name, "uid": name, "ownerReferences": owners});
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata})
}

pub fn template() -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}})
}

pub fn ready_pod(name: &str, cluster: &str, node_type: &str, group: &str) -> Value {
    let labels = json!({"ray.io/node-type": node_type, "ray.io/group": group});
    let status = json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]});
    with(
        object(&Kind::POD, name, cluster),
        json!({"metadata": {"labels": labels}, "spec": template()["spec"], "status": status}),
    )
}

pub struct Objects(pub Vec<Value>);

impl Objects {
    fn of(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == *kind.kind)
    }
}

impl World for Objects {
    fn job(&self, _namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        let found = self.of(Kind::RAY_JOB).find(|job| job["metadata"]["name"] == name)?;
        Some(Arc::new(serde_json::from_str(&found.to_string()).unwrap()))
    }

    fn cluster(&self, _namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        let found = self
            .of(Kind::RAY_CLUSTER)
            .find(|cluster| cluster["metadata"]["name"] == name)?;
        Some(Arc::new(serde_json::from_str(&found.to_string()).unwrap()))
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let all = self
            .of(Kind::RAY_CLUSTER)
            .map(|it| Arc::new(serde_json::from_str::<RayCluster>(&it.to_string()).unwrap()));
        all.filter(|cluster| cluster.metadata.is_controlled_by(owner)).collect()
    }

    fn pools(&self, _namespace: &str) -> Vec<Arc<RayClusterPool>> {
        self.of(Kind::RAY_CLUSTER_POOL)
            .map(|pool| Arc::new(serde_json::from_str(&pool.to_string()).unwrap()))
            .collect()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        let all = self
            .of(kind.clone())
            .map(|object| Arc::new(Object::parse(kind.clone(), &object.to_string()).unwrap()));
        all.filter(|object| object.metadata.is_controlled_by(owner)).collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        let all = self
            .of(Kind::POD)
            .map(|pod| Arc::new(serde_json::from_str::<Pod>(&pod.to_string()).unwrap()));
        all.filter(|pod| pod.metadata.is_controlled_by(owner)).collect()
    }
}

/// The pool `pool`, of `replicas` clusters with only a head.
pub fn pool(replicas: i32) -> Value {
    let spec = json!({"replicas": replicas, "rayClusterSpec": {"headGroupSpec": {"template": template()}}});
    with(
        object(&Kind::RAY_CLUSTER_POOL, "pool", ""),
        json!({"metadata": {"generation": 1}, "spec": spec}),
    )
}

/// One of its clusters that a job can take, and its head.
pub fn warm_cluster(name: &str) -> [Value; 2] {
    let head = format!("{name}-head");
    let spec = pool(1)["spec"]["rayClusterSpec"].take();
    let hash = crate::names::content_hash(&json!([
        with(spec.clone(), json!({"workerGroupSpecs": []})),
        [false, false]
    ]));
    let annotations = json!({keys::POOL_HASH: hash, keys::WARMED_HEAD: format!("{head}.0")});
    let metadata = json!({"generation": 1, "creationTimestamp": ago(60), "labels": {keys::POOL: "pool"}, "annotations": annotations});
    let mut cluster = with(
        object(&Kind::RAY_CLUSTER, name, "pool"),
        json!({"metadata": metadata, "spec": spec, "status": {"state": "pooled"}}),
    );
    cluster["metadata"]["ownerReferences"][0]["kind"] = json!("RayClusterPool");
    [
        cluster,
        with(
            ready_pod(&head, name, "head", "headgroup"),
            json!({"metadata": {"labels": {keys::POOL: "pool"}}}),
        ),
    ]
}

/// A line for each effect, for the status and for the wake-up. New Pods have generated names, so they go by group.
pub fn lines<Status>(decision: &Decision<Status>, status: impl Fn(&Status) -> String) -> Vec<String> {
    let effects = decision.effects.iter().map(|effect| match effect {
        Effect::ConfirmAbsent(target) => format!("confirm absent {target}"),
        Effect::ConfirmInputs { cluster, .. } => format!("confirm inputs of {cluster}"),
        Effect::Create(draft) if draft.target.kind == Kind::POD => {
            format!(
                "create Pod in {}",
                draft.body["metadata"]["labels"]["ray.io/group"].as_str().unwrap()
            )
        }
        Effect::Create(draft) if draft.body["metadata"]["generateName"].is_string() => {
            format!("create {}", draft.target.kind.kind)
        }
        Effect::Create(draft) => format!("create {}", draft.target),
        Effect::Apply(draft) => format!("apply {}", draft.target),
        Effect::Patch(draft) => {
            let changed = ["/metadata/annotations", "/metadata/finalizers", "/spec"].into_iter();
            let changed = changed
                .filter(|path| draft.body.pointer(path).is_some())
                .filter_map(|it| it.rsplit('/').next());
            format!("patch {}: {}", draft.target, Vec::from_iter(changed).join(", "))
        }
        Effect::Delete { target, .. } => format!("delete {target}"),
        Effect::DeleteUnchanged { target, .. } => format!("delete {target} if unchanged"),
        Effect::Event(event) => format!("{} {}", if event.warning { "warning" } else { "event" }, event.reason),
    });
    let status = decision
        .status
        .as_ref()
        .map(|new| format!("status {}", status(new).trim()));
    let wake = decision
        .wake_at
        .map(|time| format!("wake in {} s", time.duration_since(NOW).as_secs()));
    effects.chain(status).chain(wake).collect()
}

/// Compares every row before it fails.
#[track_caller]
pub fn assert_rows<'a>(rows: impl IntoIterator<Item = (&'static str, Vec<String>, &'a [&'a str])>) {
    let wrong = rows.into_iter().filter(|(_, decided, expected)| decided != expected);
    let report: String = wrong
        .map(|(name, decided, expected)| format!("\n{name}\n  decided  {decided:?}\n  expected {expected:?}"))
        .collect();
    assert!(report.is_empty(), "{report}");
}

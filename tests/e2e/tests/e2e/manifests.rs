//! Small manifests, to be adjusted by each test.

use std::path::PathBuf;

use rayprism_api::yaml;
use serde_json::{Value, json};

use crate::paths::workspace;

pub const IMAGE: &str = "rayproject/ray:2.55.0";
pub const SHARED: &str = "shared";
pub const MODES: [&str; 4] = ["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"];
/// An entrypoint that runs until [`crate::lab::Lab::release`].
pub const UNTIL_RELEASED: &str = "echo started; until [ -e /tmp/release ]; do sleep 0.2; done; echo released";

pub fn pod() -> Value {
    // The request is the Pod's share of a busy node. With much less, Ray times out as it starts beside a submitter.
    let resources = json!({"requests": {"cpu": "150m"}, "limits": {"memory": "3Gi"}});
    let container = json!({"name": "ray", "image": IMAGE, "resources": resources});
    json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}})
}

pub fn head_only() -> Value {
    let params = json!({"num-cpus": "0", "object-store-memory": "100000000"});
    json!({"rayVersion": "2.55.0", "headGroupSpec": {"rayStartParams": params, "template": pod()}})
}

pub fn with_workers(replicas: u32) -> Value {
    let mut spec = head_only();
    let params = json!({"object-store-memory": "100000000"});
    spec["workerGroupSpecs"] = json!([{
        "groupName": "small",
        "replicas": replicas,
        "minReplicas": 0,
        "maxReplicas": 10,
        "rayStartParams": params,
        "template": pod(),
    }]);
    spec
}

/// Its Pods stay Pending, which costs the node nothing.
pub fn unschedulable(mut spec: Value) -> Value {
    spec["headGroupSpec"]["template"]["spec"]["nodeSelector"] = json!({"no": "such-node"});
    for group in spec
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        group["template"]["spec"]["nodeSelector"] = json!({"no": "such-node"});
    }
    spec
}

pub fn head_pod(cluster_spec: &mut Value) -> &mut Value {
    &mut cluster_spec["headGroupSpec"]["template"]["spec"]
}

pub fn cluster(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}, "spec": spec})
}

pub fn pool(name: &str, replicas: u32, cluster_spec: Value) -> Value {
    let spec = json!({"replicas": replicas, "rayClusterSpec": cluster_spec});
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayClusterPool", "metadata": {"name": name}, "spec": spec})
}

pub fn job(name: &str, mode: &str, entrypoint: &str, cluster_spec: Value) -> Value {
    let spec = json!({"submissionMode": mode, "entrypoint": entrypoint, "rayClusterSpec": cluster_spec});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

pub fn job_on_shared(name: &str, mode: &str, entrypoint: &str) -> Value {
    let spec = json!({"submissionMode": mode, "entrypoint": entrypoint, "clusterSelector": {"ray.io/cluster": SHARED}});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

pub fn sample(name: &str) -> Value {
    yaml::documents(&std::fs::read_to_string(workspace().join(format!("samples/{name}.yaml"))).unwrap())
        .unwrap()
        .remove(0)
}

pub fn component(guest: &str) -> PathBuf {
    rayprism_runtime::harness::workspace_component(&format!("{guest}-mode"))
}

/// The flags without which `mode install` refuses the rogue mode.
pub const ROGUE_KINDS: [&str; 2] = [
    "--allow-kind=v1/Secret",
    "--allow-kind=rbac.authorization.k8s.io/v1/RoleBinding",
];

pub fn policy_component(guest: &str) -> PathBuf {
    rayprism_runtime::harness::workspace_component(&format!("{guest}-policy"))
}

pub fn builtin(guest: &str, config: Value) -> Value {
    json!({"source": {"builtin": guest}, "config": config})
}

pub trait Adjust {
    /// With these fields of the spec set.
    fn with(self, fields: Value) -> Self;
    fn annotated(self, key: &str, value: &str) -> Self;
    fn labelled(self, key: &str, value: &str) -> Self;
}

impl Adjust for Value {
    fn with(mut self, fields: Value) -> Self {
        self["spec"]
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["annotations"][key] = json!(value);
        self
    }

    fn labelled(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["labels"][key] = json!(value);
        self
    }
}

pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

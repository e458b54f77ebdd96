//! The objects that these tests put into a cluster.

use rayprism_api::{keys, yaml};
use rayprism_runtime::harness::workspace_component;
use serde_json::{Value, json};

pub const TIME: &str = "2026-01-01T00:00:00Z";

pub fn component(package: &str) -> String {
    workspace_component(package).to_str().unwrap().to_owned()
}

/// Returns the sample job of HTTPMode as it is stored, with that status.
pub fn job(status: Value) -> Value {
    let sample = include_str!("../../../../samples/http.yaml");
    let mut job = yaml::documents(sample).unwrap().remove(0);
    job["metadata"] = metadata();
    job["status"] = status;
    job
}

pub fn cluster() -> Value {
    let spec = job(json!({}))["spec"]["rayClusterSpec"].take();
    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata(), "spec": spec})
}

pub fn service() -> Value {
    let spec = json!({"rayClusterConfig": cluster()["spec"], "serveConfigV2": "applications: []"});
    json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": metadata(), "spec": spec})
}

fn metadata() -> Value {
    json!({"name": "work", "namespace": "default", "uid": "uid", "resourceVersion": "1", "creationTimestamp": TIME})
}

pub fn with_attempt(mut job: Value, mut record: Value) -> Value {
    record["uid"] = json!("uid");
    job["metadata"]["annotations"][keys::ATTEMPT] = json!(record.to_string());
    job
}

pub fn supervised(mut workload: Value, mut record: Value) -> Value {
    record["uid"] = json!("uid");
    workload["metadata"]["annotations"][keys::SUPERVISION] = json!(json!({"record": record}).to_string());
    workload
}

pub fn deleted(mut workload: Value, finalizer: &str) -> Value {
    workload["metadata"]["deletionTimestamp"] = json!(TIME);
    workload["metadata"]["finalizers"] = json!([finalizer]);
    workload
}

/// Returns a record in which the policy `notify` has one call of each state.
pub fn calls() -> Value {
    let calls = json!([
        {"key": "started", "since": TIME, "answer": {"status": 200}},
        {"key": "lost", "since": TIME},
        {"key": "done", "since": TIME, "request": {"key": "done", "endpoint": "chat"}},
    ]);
    json!({"guests": {"notify": {"calls": calls}}})
}

pub fn guest_resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

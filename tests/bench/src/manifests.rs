//! The jobs and clusters that the trials create.

use serde_json::{Value, json};

pub const RAY_VERSION: &str = "2.55.0";
pub const NEWEST_RAY_VERSION: &str = "2.61.0";
pub const WORKERS: u32 = 2;

pub fn cluster_spec(workers: u32) -> Value {
    let resources = json!({"requests": {"cpu": "300m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "3Gi"}});
    let container = json!({"name": "ray", "image": format!("rayproject/ray:{RAY_VERSION}"), "resources": resources});
    let template = json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let params = json!({"object-store-memory": "100000000"});
    json!({
        "rayVersion": RAY_VERSION,
        "headGroupSpec": {"rayStartParams": params, "template": template},
        "workerGroupSpecs": [{
            "groupName": "small",
            "replicas": workers,
            "minReplicas": workers,
            "maxReplicas": workers,
            "rayStartParams": params,
            "template": template,
        }],
    })
}

pub fn cluster(name: &str, workers: u32) -> Value {
    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}, "spec": cluster_spec(workers)})
}

pub fn pool(replicas: i32, cluster_spec: &Value) -> Value {
    let spec = json!({"replicas": replicas, "rayClusterSpec": cluster_spec});
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayClusterPool", "metadata": {"name": "pool"}, "spec": spec})
}

pub fn job(name: &str, mode: &str, workers: u32) -> Value {
    let spec = json!({
        "submissionMode": mode,
        "entrypoint": "sleep 1",
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": cluster_spec(workers),
    });
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

/// The names are of one length, so that each of a job's objects begins with its own job's alone.
pub fn job_name(index: usize) -> String {
    format!("job{index:04}")
}

pub fn jobs(count: usize, mode: &str) -> Vec<Value> {
    (0..count).map(|index| job(&job_name(index), mode, WORKERS)).collect()
}

//! Sums over a cluster's containers, for modes that enforce a policy.

use serde_json::Value;

use crate::json::items;

/// Sums the containers' limits on a countable resource, such as `nvidia.com/gpu`, over a cluster at its largest.
///
/// A group is at its largest with `maxReplicas` under autoscaling, and otherwise with `replicas`.
///
/// An amount that is not a plain number counts as infinite, so that a cap cannot be passed by spelling.
///
/// ```
/// # use rayprism_sdk::{json, limits};
/// let template = json!({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "2"}}}]}});
/// let cluster = json!({"workerGroupSpecs": [{"replicas": 3, "numOfHosts": 2, "template": template}]});
/// assert_eq!(limits::at_largest(&cluster, "nvidia.com/gpu"), 12.0);
/// ```
pub fn at_largest(cluster_spec: &Value, resource: &str) -> f64 {
    let is_autoscaling = cluster_spec["enableInTreeAutoscaling"] == true;
    let of_workers = |group: &Value| {
        let pods = most_pods(group, is_autoscaling);
        // No Pods hold nothing, even if each would hold an infinite amount.
        if pods > 0.0 {
            pods * of_one_pod(group, resource)
        } else {
            0.0
        }
    };
    let workers: f64 = items(&cluster_spec["workerGroupSpecs"]).iter().map(of_workers).sum();
    of_one_pod(&cluster_spec["headGroupSpec"], resource) + workers
}

/// Returns how many Pods a worker group can grow to.
fn most_pods(group: &Value, is_autoscaling: bool) -> f64 {
    let min_replicas = group["minReplicas"].as_f64().unwrap_or(0.0);
    let max_replicas = group["maxReplicas"].as_f64().unwrap_or(i32::MAX.into());
    let replicas = if is_autoscaling {
        max_replicas
    } else {
        group["replicas"].as_f64().unwrap_or(0.0).min(max_replicas)
    };
    let hosts = group["numOfHosts"].as_f64().unwrap_or(1.0).max(1.0);
    replicas.max(min_replicas) * hosts
}

/// Sums the limits on `resource` of the containers in a group's template. Init containers do not count.
fn of_one_pod(group: &Value, resource: &str) -> f64 {
    let limit = |container: &Value| match &container["resources"]["limits"][resource] {
        Value::String(text) => text.parse().unwrap_or(f64::INFINITY),
        other => other.as_f64().unwrap_or(0.0),
    };
    items(&group["template"]["spec"]["containers"]).iter().map(limit).sum()
}

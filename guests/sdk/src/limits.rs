//! Sums over a cluster's containers, for modes that enforce a policy.

use serde_json::Value;

use crate::json::items;

/// How much of a countable resource, such as `nvidia.com/gpu`, the cluster's containers have as limits when every
/// group is as large as it can get: `maxReplicas` under autoscaling, otherwise `replicas`.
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
    let of_pod = |group: &Value| -> f64 {
        let amount = |container: &Value| match &container["resources"]["limits"][resource] {
            Value::String(text) => text.parse().unwrap_or(f64::INFINITY),
            other => other.as_f64().unwrap_or(0.0),
        };
        items(&group["template"]["spec"]["containers"]).iter().map(amount).sum()
    };
    let of_group = |group: &Value| {
        let number = |field: &str, default| group[field].as_f64().unwrap_or(default);
        let (fewest, most) = (number("minReplicas", 0.0), number("maxReplicas", i32::MAX.into()));
        let replicas = if cluster_spec["enableInTreeAutoscaling"] == true {
            most
        } else {
            number("replicas", 0.0).min(most)
        };
        let pods = replicas.max(fewest) * number("numOfHosts", 1.0).max(1.0);
        if pods > 0.0 { pods * of_pod(group) } else { 0.0 }
    };
    of_pod(&cluster_spec["headGroupSpec"])
        + items(&cluster_spec["workerGroupSpecs"])
            .iter()
            .map(of_group)
            .sum::<f64>()
}

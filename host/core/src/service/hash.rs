//! The hash by which a cluster is known to be the one that its service asks for. It is stored data.

use rayprism_api::RayClusterSpec;
use rayprism_api::cluster::{Canonical, without_live_fields};
use rayprism_api::quantity::Amount;
use serde_json::{Map, Value, json};

use crate::names::content_hash;

/// Hashes the spec with only its first `groups` worker groups.
pub(super) fn cluster_hash(spec: &RayClusterSpec, groups: usize) -> String {
    content_hash(&json!(Canonical::of(&hashed_part(spec, groups))))
}

/// Returns whether a cluster was made from `wanted`, as far as the first `groups` worker groups go. `stored` is the
/// hash in the cluster's annotation, by the present formula or an earlier release's, and `own` is the cluster's spec.
pub(super) fn is_made_from(wanted: &RayClusterSpec, groups: usize, stored: &str, own: &RayClusterSpec) -> bool {
    let wanted_hash = cluster_hash(wanted, groups);
    if stored == wanted_hash || stored == released_hash(wanted, groups) {
        return true;
    }
    // The service may have been respelled since an earlier release hashed it. The cluster has the old spelling.
    stored == released_hash(own, groups) && cluster_hash(own, groups) == wanted_hash
}

fn hashed_part(spec: &RayClusterSpec, groups: usize) -> RayClusterSpec {
    let mut spec = without_live_fields(spec);
    spec.worker_group_specs.truncate(groups);
    spec
}

/// Returns the hash that releases up to 523d305 stored. For most specs it equals [`cluster_hash`], but it counts
/// values such as `readOnly: false`. It must never change.
fn released_hash(spec: &RayClusterSpec, groups: usize) -> String {
    let form = released_form("", json!(hashed_part(spec, groups)));
    content_hash(&form.unwrap_or_default())
}

/// Returns the value of a field as [`released_hash`] sees it, or `None` if that leaves the field out. Quantities become
/// numbers, and empty collections and a few defaults are left out. `field` is empty for a value that has no name.
fn released_form(field: &str, value: Value) -> Option<Value> {
    match (field, value) {
        ("requests" | "limits" | "overhead", Value::Object(amounts)) if !amounts.is_empty() => {
            let numbers = amounts.into_iter().map(|(name, amount)| (name, as_number(amount)));
            Some(numbers.collect())
        }
        ("sizeLimit" | "divisor", amount) => Some(as_number(amount)).filter(|number| *number != 0.0),
        ("value", value) if value == "" => None,
        ("targetPort", value) if value == 0 => None,
        ("protocol", value) if value == "TCP" => None,
        // An empty selector selects everything, and so differs from a missing one.
        ("labelSelector" | "namespaceSelector", selector) => released_form("", selector).or(Some(json!({}))),
        (_, Value::Object(fields)) => {
            let mut kept = Map::new();
            for (name, value) in fields {
                if let Some(value) = released_form(&name, value) {
                    kept.insert(name, value);
                }
            }
            (!kept.is_empty()).then_some(Value::Object(kept))
        }
        (_, Value::Array(items)) if items.is_empty() => None,
        (_, Value::Array(items)) => Some(items.into_iter().map(|item| released_form("", item)).collect()),
        (_, value) => Some(value),
    }
}

fn as_number(quantity: Value) -> Value {
    match quantity.as_str().map(str::parse::<Amount>) {
        Some(Ok(amount)) => json!(amount.as_f64()),
        _ => quantity,
    }
}

#[cfg(test)]
mod tests {
    use rayprism_api::{RayCluster, keys};

    use super::*;
    use crate::testing::with;

    fn hash(container: Value) -> String {
        let container = with(
            json!({"name": "ray", "resources": {"limits": {"cpu": "0.5", "memory": "1Gi"}}}),
            container,
        );
        let spec = json!({"headGroupSpec": {"template": {"spec": {"containers": [container]}}}});
        cluster_hash(&serde_json::from_value(spec).unwrap(), usize::MAX)
    }

    #[test]
    fn the_hash_is_the_one_that_clusters_carry() {
        assert_eq!(hash(json!({})), "EHRD7UJREN8J96P926TG1EN70IG8RGAQ");
    }

    #[test]
    fn both_formulas_give_the_hashes_on_released_clusters() {
        let fixture = include_str!("../../../../tests/released/523d305/workloads/rayclusters.json");
        let mut clusters: Vec<RayCluster> = serde_json::from_str(fixture).unwrap();
        clusters.retain(|cluster| cluster.metadata.name.starts_with("hello-"));
        assert_eq!(clusters.len(), 2);
        for cluster in clusters {
            let stored = cluster.metadata.annotation(keys::SERVICE_CLUSTER_HASH).unwrap();
            let spec = cluster.spec.parse("spec").unwrap();
            assert_eq!(released_hash(&spec, 0), stored);
            assert_eq!(cluster_hash(&spec, 0), stored);
        }
    }

    #[test]
    fn respelling_is_no_change_and_a_new_value_is() {
        let respelt =
            json!({"resources": {"limits": {"cpu": "500m", "memory": "1073741824"}, "requests": {}}, "env": []});
        assert_eq!(hash(respelt), hash(json!({})));
        assert_eq!(
            hash(json!({"env": [{"name": "A", "value": ""}]})),
            hash(json!({"env": [{"name": "A"}]}))
        );
        assert_ne!(
            hash(json!({"resources": {"limits": {"memory": "1G"}}})),
            hash(json!({}))
        );
        assert_ne!(
            hash(json!({"securityContext": {"allowPrivilegeEscalation": false}})),
            hash(json!({}))
        );
    }
}

//! The hash by which a cluster is known to be the one that its service asks for. It is stored data.

use rayprism_api::RayClusterSpec;
use rayprism_api::quantity::Amount;
use serde_json::{Value, json};

use crate::names::content_hash;
use crate::template::without_live_fields;

/// Of the spec with only its first `groups` worker groups.
pub(super) fn cluster_hash(spec: &RayClusterSpec, groups: usize) -> String {
    let mut spec = without_live_fields(spec);
    spec.worker_group_specs.truncate(groups);
    content_hash(&canonical("", json!(spec)).unwrap_or_default())
}

/// A Go client that writes a resource back respells it, and the next `kubectl apply` undoes that. Neither is an edit.
fn canonical(field: &str, value: Value) -> Option<Value> {
    let amount = |value: Value| {
        let amount = value.as_str().and_then(|text| text.parse::<Amount>().ok());
        amount.map_or(value, |amount| json!(amount.as_f64()))
    };
    Some(match (field, value) {
        ("requests" | "limits" | "overhead", Value::Object(amounts)) if !amounts.is_empty() => {
            amounts.into_iter().map(|(name, value)| (name, amount(value))).collect()
        }
        ("sizeLimit" | "divisor", value) => Some(amount(value)).filter(|amount| *amount != 0.0)?,
        ("value", value) if value == "" => return None,
        ("targetPort", value) if value == 0 => return None,
        ("protocol", value) if value == "TCP" => return None,
        // An empty one selects everything, and none selects nothing.
        ("labelSelector" | "namespaceSelector", value) => canonical("", value).unwrap_or(json!({})),
        (_, Value::Object(fields)) => {
            let kept = fields
                .into_iter()
                .filter_map(|(name, value)| Some((name.clone(), canonical(&name, value)?)));
            Some(Value::from_iter(kept)).filter(|fields| *fields != json!({}))?
        }
        (_, Value::Array(items)) if items.is_empty() => return None,
        (_, Value::Array(items)) => items.into_iter().map(|item| canonical("", item)).collect(),
        (_, value) => value,
    })
}

#[cfg(test)]
mod tests {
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

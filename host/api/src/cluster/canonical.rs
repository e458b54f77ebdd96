//! The one form in which a cluster's spec is hashed or compared.
//!
//! A Go client that writes a resource back respells it: `0.5` becomes `500m`, and empty fields come and go. The API
//! server adds the CRD's defaults, and the next `kubectl apply` undoes the respelling. None of that is an edit, so
//! none of it shows in a [`Canonical`].
//!
//! Hashes of this form are stored on heads and on clusters. A change to any rule here changes them, and must come with
//! a way to recognise the old ones.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::spec::RayClusterSpec;
use crate::json::to_value;
use crate::quantity::Amount;

/// A spec without its spelling. Two specs mean the same if their canonical forms are equal.
///
/// It is not a valid spec: never write it to the API server, or show it to a guest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Canonical(Value);

impl Canonical {
    /// Returns the canonical form of a [`RayClusterSpec`], of a part of one, or of a spec that holds one.
    ///
    /// Pass the parsed type and not the stored JSON, since parsing fills in the defaults of our own fields.
    pub fn of(spec: &impl Serialize) -> Self {
        let mut value = to_value(spec);
        normalize("", &mut value);
        Self(value)
    }

    /// Returns the path of the first field in which the two differ. The path begins with `root`.
    pub fn first_difference(&self, other: &Self, root: &str) -> Option<String> {
        first_difference(root, &self.0, &other.0)
    }
}

/// Returns a copy of the spec with `upgradeStrategy` cleared, and with it the fields that autoscalers and queues change
/// on a running cluster. A worker group's own `suspend` is kept.
pub fn without_live_fields(spec: &RayClusterSpec) -> RayClusterSpec {
    let mut spec = spec.clone();
    spec.upgrade_strategy = None;
    spec.suspend = None;
    remove_queue_fields(&mut spec.head_group_spec.template);
    for group in &mut spec.worker_group_specs {
        group.replicas = 0;
        group.min_replicas = 0;
        group.max_replicas = 0;
        group.scale_strategy = None;
        remove_queue_fields(&mut group.template);
    }
    spec
}

/// Removes all tolerations and scheduling gates, whoever has set them, since Kueue edits both as it admits a workload.
fn remove_queue_fields(template: &mut PodTemplateSpec) {
    if let Some(pod) = &mut template.spec {
        pod.tolerations = None;
        pod.scheduling_gates = None;
    }
}

/// Rewrites the value of the field `name` in canonical form. The name is empty for the root and for a list's items.
fn normalize(name: &str, value: &mut Value) {
    match (name, value) {
        ("requests" | "limits" | "overhead", Value::Object(amounts)) => {
            for amount in amounts.values_mut() {
                normalize_quantity(amount);
            }
        }
        ("sizeLimit" | "divisor", amount) => normalize_quantity(amount),
        // A Go client that leaves the field out sends 0, and means 1.
        ("numOfHosts", hosts) if *hosts == 0 => *hosts = json!(1),
        (_, Value::Object(fields)) => normalize_fields(name, fields),
        (_, Value::Array(items)) => {
            for item in items {
                normalize("", item);
            }
        }
        _ => {}
    }
}

/// Rewrites the fields of the object `parent`, and drops those that say no more than their absence would.
fn normalize_fields(parent: &str, fields: &mut Map<String, Value>) {
    let has_free_keys = is_string_map(parent);
    fields.retain(|name, value| {
        // A label may have the name of any field, and an empty label is still a label.
        if has_free_keys && value.is_string() {
            return true;
        }
        normalize(name, value);
        !is_same_as_unset(parent, name, value)
    });
}

/// Replaces a quantity's text with its number. Anything that does not parse as a quantity stays as it is.
fn normalize_quantity(quantity: &mut Value) {
    if let Some(text) = quantity.as_str()
        && let Ok(amount) = text.parse::<Amount>()
    {
        *quantity = json!(amount.as_f64());
    }
}

/// Whether a field of this name may be a map of strings whose keys the user chooses.
fn is_string_map(name: &str) -> bool {
    matches!(
        name,
        "annotations"
            | "headServiceAnnotations"
            | "labels"
            | "matchLabels"
            | "nodeSelector"
            | "options"
            | "rayStartParams"
            | "resources"
            | "selector"
            | "userAnnotations"
            | "volumeAttributes"
    )
}

/// Whether the field `name` of the object `parent` would mean the same if it were left out.
fn is_same_as_unset(parent: &str, name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag && is_false_by_default(name),
        Value::Number(number) => number.as_f64() == Some(0.0) && is_zero_by_default(name),
        Value::String(text) => match name {
            "protocol" => text.is_empty() || text == "TCP",
            // The empty class is no class, and an unset one is the default class.
            "storageClassName" => false,
            _ => text.is_empty(),
        },
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty() && !counts_when_empty(parent, name),
    }
}

/// Lists the flags for which `false` is the same as unset. For others it is not, as for `allowPrivilegeEscalation`.
fn is_false_by_default(name: &str) -> bool {
    matches!(
        name,
        "chapAuthDiscovery"
            | "chapAuthSession"
            | "enableInTreeAutoscaling"
            | "enableIngress"
            | "enableK8sTokenAuth"
            | "hostIPC"
            | "hostNetwork"
            | "hostPID"
            | "optional"
            | "publishNotReadyAddresses"
            | "readOnly"
            | "sslEnabled"
            | "stdin"
            | "stdinOnce"
            | "suspend"
            | "tty"
    )
}

/// Lists the numbers for which 0 is the same as unset. For others it is not, as for `runAsUser`.
fn is_zero_by_default(name: &str) -> bool {
    matches!(
        name,
        "divisor"
            | "failureThreshold"
            | "healthCheckNodePort"
            | "hostPort"
            | "initialDelaySeconds"
            | "nodePort"
            | "partition"
            | "periodSeconds"
            | "sizeLimit"
            | "successThreshold"
            | "targetPort"
            | "timeoutSeconds"
    )
}

/// Whether an object has an effect even with no fields. Go clients neither add nor drop these.
fn counts_when_empty(parent: &str, name: &str) -> bool {
    match name {
        // An empty selector selects everything, and an unset one selects nothing.
        "labelSelector" | "namespaceSelector" => true,
        // The operator acts on the mere presence of these.
        "gcsFaultToleranceOptions" | "headService" | "redisPassword" | "redisUsername" => true,
        // The autoscaler's container gets defaults for these only while they are unset.
        "resources" | "securityContext" => parent == "autoscalerOptions",
        _ => false,
    }
}

/// Returns the path of the first difference between two values that stand at `path`. Fields are compared in the order
/// of their names, and a missing field or item counts as `null`.
fn first_difference(path: &str, one: &Value, other: &Value) -> Option<String> {
    if one == other {
        return None;
    }
    if let (Value::Array(items), Value::Array(other_items)) = (one, other) {
        let length = items.len().max(other_items.len());
        return (0..length).find_map(|index| first_difference(&format!("{path}[{index}]"), &one[index], &other[index]));
    }
    // A label or an annotation is named even if the other side has no metadata at all.
    let is_metadata = matches!(path.rsplit('.').next(), Some("metadata" | "labels" | "annotations"));
    let are_objects = one.is_object() && other.is_object();
    if !are_objects && !is_metadata {
        return Some(path.to_owned());
    }
    let names: BTreeSet<_> = field_names(one).chain(field_names(other)).collect();
    let in_a_field = names
        .into_iter()
        .find_map(|name| first_difference(&format!("{path}.{name}"), &one[name], &other[name]));
    in_a_field.or_else(|| Some(path.to_owned()))
}

fn field_names(value: &Value) -> impl Iterator<Item = &String> {
    value.as_object().into_iter().flat_map(Map::keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "/headGroupSpec/template/spec";
    const RAY: &str = "/headGroupSpec/template/spec/containers/0";
    const GROUP: &str = "/workerGroupSpecs/0";

    /// The canonical form of a small spec, with the JSON text `patch` merged in at `pointer`.
    fn canonical(pointer: &str, patch: &str) -> Canonical {
        let template = json!({"spec": {"containers": [{"name": "ray"}]}});
        let mut spec = json!({
            "headGroupSpec": {"template": template},
            "workerGroupSpecs": [{"groupName": "small", "template": template}],
        });
        let patch = serde_json::from_str(patch).unwrap();
        json_patch::merge(spec.pointer_mut(pointer).unwrap(), &patch);
        Canonical::of(&serde_json::from_value::<RayClusterSpec>(spec).unwrap())
    }

    #[test]
    fn each_spelling_of_a_quantity_is_the_same() {
        let places = [
            (RAY, r#"{"resources": {"limits": {"memory": AMOUNT}}}"#),
            (POD, r#"{"overhead": {"memory": AMOUNT}}"#),
            (
                POD,
                r#"{"volumes": [{"name": "v", "emptyDir": {"sizeLimit": AMOUNT}}]}"#,
            ),
            (
                "",
                r#"{"autoscalerOptions": {"resources": {"requests": {"cpu": AMOUNT}}}}"#,
            ),
        ];
        for (pointer, patch) in places {
            let spelled = |amount| canonical(pointer, &patch.replace("AMOUNT", amount));
            assert_eq!(spelled(r#""0.5""#), spelled(r#""500m""#), "{patch}");
            assert_eq!(spelled(r#""1024Mi""#), spelled(r#""1Gi""#), "{patch}");
            assert_ne!(spelled(r#""1G""#), spelled(r#""1Gi""#), "{patch}");
        }
    }

    #[test]
    fn the_fields_that_go_clients_add_and_drop_make_no_difference() {
        for (pointer, patch) in [
            (RAY, r#"{"resources": {}, "env": [], "workingDir": "", "tty": false}"#),
            (POD, r#"{"hostNetwork": false, "nodeSelector": {}}"#),
            (GROUP, r#"{"scaleStrategy": {}, "numOfHosts": 0, "suspend": false}"#),
            (
                GROUP,
                r#"{"rayStartParams": {}, "template": {"metadata": {"labels": {}}}}"#,
            ),
        ] {
            assert_eq!(canonical(pointer, patch), canonical("", "{}"), "{patch}");
        }
        for (patch, field) in [
            (r#"{"env": [{"name": "A" FIELD}]}"#, r#", "value": """#),
            (r#"{"ports": [{"containerPort": 1 FIELD}]}"#, r#", "protocol": "TCP""#),
            (r#"{"volumeMounts": [{"name": "v" FIELD}]}"#, r#", "readOnly": false"#),
            (
                r#"{"livenessProbe": {"periodSeconds": 1 FIELD}}"#,
                r#", "timeoutSeconds": 0"#,
            ),
        ] {
            let with = |field| canonical(RAY, &patch.replace("FIELD", field));
            assert_eq!(with(field), with(""), "{patch}");
        }
    }

    #[test]
    fn an_empty_value_that_has_an_effect_is_a_difference() {
        for (pointer, patch) in [
            (RAY, r#"{"securityContext": {"allowPrivilegeEscalation": false}}"#),
            (RAY, r#"{"securityContext": {"runAsUser": 0}}"#),
            (RAY, r#"{"resources": {"limits": {"cpu": "0"}}}"#),
            (POD, r#"{"automountServiceAccountToken": false}"#),
            (POD, r#"{"terminationGracePeriodSeconds": 0}"#),
            (POD, r#"{"nodeSelector": {"gpu": ""}}"#),
            (GROUP, r#"{"labels": {"protocol": "TCP"}}"#),
            (GROUP, r#"{"idleTimeoutSeconds": 0}"#),
            ("/headGroupSpec", r#"{"headService": {}}"#),
            ("", r#"{"autoscalerOptions": {"resources": {}}}"#),
        ] {
            assert_ne!(canonical(pointer, patch), canonical("", "{}"), "{patch}");
        }
        for (patch, field) in [
            (r#"{"topologySpreadConstraints": [{FIELD}]}"#, r#""labelSelector": {}"#),
            (
                r#"{"volumes": [{"ephemeral": {"volumeClaimTemplate": {"spec": {FIELD}}}}]}"#,
                r#""storageClassName": """#,
            ),
        ] {
            let with = |field| canonical(POD, &patch.replace("FIELD", field));
            assert_ne!(with(field), with(""), "{patch}");
        }
    }

    #[test]
    fn the_first_difference_is_named_by_its_path() {
        let plain = canonical("", "{}");
        let difference = |pointer, patch| canonical(pointer, patch).first_difference(&plain, "spec");
        assert_eq!(difference(RAY, r#"{"env": []}"#), None);
        assert_eq!(
            difference(RAY, r#"{"image": "other", "tty": true}"#).unwrap(),
            "spec.headGroupSpec.template.spec.containers[0].image"
        );
        assert_eq!(
            difference(GROUP, r#"{"template": {"metadata": {"labels": {"team": ""}}}}"#).unwrap(),
            "spec.workerGroupSpecs[0].template.metadata.labels.team"
        );
    }
}

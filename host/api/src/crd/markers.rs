//! What a JSON Schema cannot say: how server-side apply merges each list and map, the defaults inside
//! Kubernetes' own types, and the rules across fields.

use serde_json::{Map, Value, json};

use crate::condition::QUALIFIED_NAME;

pub(super) type Schema = Map<String, Value>;

/// Completes the schema of the type `name`: makes a reference or a selector atomic, corrects its required fields, and
/// adds its CEL rules.
pub(super) fn mark_type(name: &str, schema: &mut Schema) {
    let is_reference = name.ends_with("LocalObjectReference") || names_local_object(name);
    let is_selector = name.ends_with("Selector") || name == "NodeSelectorTerm";
    if is_reference || is_selector {
        mark_atomic(schema);
    }
    correct_required_fields(name, schema);
    add_type_rules(name, schema);
}

/// Makes `required` what it is in Kubernetes, from which k8s-openapi differs in three fields.
fn correct_required_fields(type_name: &str, schema: &mut Schema) {
    let Some(Value::Array(required)) = schema.get_mut("required") else {
        return;
    };
    required.retain(|field| field != "metadata");
    if names_local_object(type_name) {
        required.retain(|field| field != "name");
    }
    if type_name == "PortStatus" {
        required.push(json!("error"));
    }
    if required.is_empty() {
        schema.remove("required");
    }
}

/// Adds the CEL rules that relate several fields of one type. Most types have none.
fn add_type_rules(type_name: &str, schema: &mut Schema) {
    match type_name {
        "DeletionStrategy" => {
            add_rule(
                schema,
                "!((has(self.onSuccess) || has(self.onFailure)) && has(self.deletionRules))",
                "use deletionRules, or onSuccess and onFailure, not both",
            );
            add_rule(
                schema,
                "((has(self.onSuccess) && has(self.onFailure)) || has(self.deletionRules))",
                "set deletionRules, or both onSuccess and onFailure",
            );
        }
        "DeletionCondition" => {
            let message = "set exactly one of jobStatus and jobDeploymentStatus";
            add_rule(
                schema,
                "!(has(self.jobStatus) && has(self.jobDeploymentStatus))",
                message,
            );
            add_rule(schema, "has(self.jobStatus) || has(self.jobDeploymentStatus)", message);
        }
        "SubmissionModeSpec" => add_rule(
            schema,
            "has(self.source) || (has(self.disabled) && self.disabled)",
            "set source, or disabled",
        ),
        "Canary" => add_rule(
            schema,
            "has(self.percent) || has(self.selector)",
            "set percent, selector or both",
        ),
        _ => {}
    }
}

/// Completes the schema of one field of `parent_type` with how it merges, its default, and its validation rules.
pub(super) fn mark_field(parent_type: &str, field: &str, schema: &mut Schema) {
    if schema.get("type").is_some_and(|r#type| r#type == "array") {
        mark_list(parent_type, field, schema);
    }
    if let Some(default) = default_value(parent_type, field) {
        schema.insert("default".into(), default);
    }
    match (parent_type, field) {
        ("PodSpec", "nodeSelector") | ("ServiceSpec", "selector") => mark_atomic(schema),
        ("PortStatus", "error") => {
            schema.insert("maxLength".into(), json!(316));
            schema.insert("pattern".into(), json!(QUALIFIED_NAME));
        }
        (_, "managedBy") => {
            mark_immutable(field, schema);
            add_rule(
                schema,
                "self in ['ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue']",
                "managedBy must be ray.io/kuberay-operator or kueue.x-k8s.io/multikueue",
            );
        }
        ("GcsFaultToleranceOptions", "backend") | ("SubmissionModeSpec", "mode") => mark_immutable(field, schema),
        _ => {}
    }
}

/// Has server-side apply replace an object whole, and not merge its fields.
fn mark_atomic(schema: &mut Schema) {
    schema.insert("x-kubernetes-map-type".into(), json!("atomic"));
}

fn mark_immutable(field: &str, schema: &mut Schema) {
    add_rule(schema, "self == oldSelf", &format!("{field} cannot be changed"));
}

/// Adds a rule in CEL, which the API server checks.
fn add_rule(schema: &mut Schema, rule: &str, message: &str) {
    if let Value::Array(rules) = schema.entry("x-kubernetes-validations").or_insert_with(|| json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

/// Marks how server-side apply merges a list: by the keys of its items, as a set, or not at all.
fn mark_list(parent_type: &str, field: &str, schema: &mut Schema) {
    let keys: &[&str] = match (parent_type, field) {
        ("PodSpec", "containers" | "initContainers" | "ephemeralContainers" | "imagePullSecrets")
        | ("PodSpec", "resourceClaims" | "schedulingGates" | "volumes")
        | ("Container" | "EphemeralContainer", "env")
        | ("ResourceRequirements", "claims") => &["name"],
        ("PodSpec", "hostAliases") => &["ip"],
        ("PodSpec", "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
        ("Container" | "EphemeralContainer", "ports") => &["containerPort", "protocol"],
        ("Container" | "EphemeralContainer", "volumeMounts") => &["mountPath"],
        ("Container" | "EphemeralContainer", "volumeDevices") => &["devicePath"],
        ("ServiceSpec", "ports") => &["port", "protocol"],
        ("NetworkPolicyOptions", "workerGroups") => &["groupName"],
        (_, "conditions") => &["type"],
        _ => &[],
    };
    if keys.is_empty() {
        let is_set = parent_type == "ContainerRestartRuleOnExitCodes";
        let list_type = if is_set { "set" } else { "atomic" };
        schema.insert("x-kubernetes-list-type".into(), json!(list_type));
    } else {
        schema.insert("x-kubernetes-list-type".into(), json!("map"));
        schema.insert("x-kubernetes-list-map-keys".into(), json!(keys));
    }
}

/// Whether the type refers to an object in the same namespace, by its field `name`.
fn names_local_object(type_name: &str) -> bool {
    matches!(
        type_name,
        "LocalObjectReference"
            | "ConfigMapEnvSource"
            | "ConfigMapKeySelector"
            | "ConfigMapProjection"
            | "ConfigMapVolumeSource"
            | "SecretEnvSource"
            | "SecretKeySelector"
            | "SecretProjection"
    )
}

/// Returns the default that Kubernetes declares for a field of one of its own types, if it has one.
fn default_value(parent_type: &str, field: &str) -> Option<Value> {
    let default = match (parent_type, field) {
        (_, "name") if names_local_object(parent_type) => json!(""),
        ("GRPCAction", "service") => json!(""),
        ("ContainerPort" | "ServicePort", "protocol") => json!("TCP"),
        ("FileKeySelector", "optional") | ("AzureDiskVolumeSource", "readOnly") => json!(false),
        ("AzureDiskVolumeSource", "fsType") => json!("ext4"),
        ("ISCSIVolumeSource", "iscsiInterface") => json!("default"),
        ("RBDVolumeSource", "keyring") => json!("/etc/ceph/keyring"),
        ("RBDVolumeSource", "pool") => json!("rbd"),
        ("RBDVolumeSource", "user") => json!("admin"),
        ("ScaleIOVolumeSource", "fsType") => json!("xfs"),
        ("ScaleIOVolumeSource", "storageMode") => json!("ThinProvisioned"),
        _ => return None,
    };
    Some(default)
}

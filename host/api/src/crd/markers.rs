//! What a JSON Schema cannot say: how server-side apply merges each list and map, the defaults inside
//! Kubernetes' own types, and the rules across fields.

use serde_json::{Map, Value, json};

use crate::condition::QUALIFIED_NAME;

type Schema = Map<String, Value>;

pub(super) fn mark_type(name: &str, schema: &mut Schema) {
    let atomic = name.ends_with("LocalObjectReference") || name.ends_with("Selector") || name == "NodeSelectorTerm";
    if atomic || names_local_object(name) {
        schema.insert("x-kubernetes-map-type".into(), json!("atomic"));
    }
    // k8s-openapi requires two fields that Kubernetes does not.
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|field| field != "metadata" && !(field == "name" && default(name, "name").is_some()));
        required.extend((name == "PortStatus").then(|| json!("error")));
        required.is_empty().then(|| schema.remove("required"));
    }
    match name {
        "DeletionStrategy" => {
            let (pair, rules) = ("has(self.onSuccess) || has(self.onFailure)", "has(self.deletionRules)");
            let both = "use deletionRules, or onSuccess and onFailure, not both";
            require(schema, &format!("!(({pair}) && {rules})"), both);
            let either = format!("((has(self.onSuccess) && has(self.onFailure)) || {rules})");
            require(schema, &either, "set deletionRules, or both onSuccess and onFailure");
        }
        "DeletionCondition" => {
            let message = "set exactly one of jobStatus and jobDeploymentStatus";
            require(
                schema,
                "!(has(self.jobStatus) && has(self.jobDeploymentStatus))",
                message,
            );
            require(schema, "has(self.jobStatus) || has(self.jobDeploymentStatus)", message);
        }
        "SubmissionModeSpec" => {
            require(
                schema,
                "has(self.source) || (has(self.disabled) && self.disabled)",
                "set source, or disabled",
            );
        }
        "Canary" => require(
            schema,
            "has(self.percent) || has(self.selector)",
            "set percent, selector or both",
        ),
        _ => {}
    }
}

pub(super) fn mark_field(owner: &str, field: &str, schema: &mut Schema) {
    if schema.get("type").is_some_and(|r#type| r#type == "array") {
        mark_list(owner, field, schema);
    }
    if let Some(default) = default(owner, field) {
        schema.insert("default".into(), default);
    }
    match (owner, field) {
        ("PodSpec", "nodeSelector") | ("ServiceSpec", "selector") => {
            schema.insert("x-kubernetes-map-type".into(), json!("atomic"));
        }
        ("PortStatus", "error") => schema.extend([
            ("maxLength".into(), json!(316)),
            ("pattern".into(), json!(QUALIFIED_NAME)),
        ]),
        (_, "managedBy") => {
            require(schema, "self == oldSelf", "managedBy cannot be changed");
            let known = "self in ['ray.io/kuberay-operator', 'kueue.x-k8s.io/multikueue']";
            require(
                schema,
                known,
                "managedBy must be ray.io/kuberay-operator or kueue.x-k8s.io/multikueue",
            );
        }
        ("GcsFaultToleranceOptions", "backend") | ("SubmissionModeSpec", "mode") => {
            require(schema, "self == oldSelf", &format!("{field} cannot be changed"));
        }
        _ => {}
    }
}

fn require(schema: &mut Schema, rule: &str, message: &str) {
    if let Value::Array(rules) = schema.entry("x-kubernetes-validations").or_insert_with(|| json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

fn mark_list(owner: &str, field: &str, schema: &mut Schema) {
    let keys: &[&str] = match (owner, field) {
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
    let list_type = match owner {
        _ if !keys.is_empty() => "map",
        "ContainerRestartRuleOnExitCodes" => "set",
        _ => "atomic",
    };
    schema.insert("x-kubernetes-list-type".into(), json!(list_type));
    if !keys.is_empty() {
        schema.insert("x-kubernetes-list-map-keys".into(), json!(keys));
    }
}

fn names_local_object(r#type: &str) -> bool {
    let form = r#type.strip_prefix("ConfigMap").or(r#type.strip_prefix("Secret"));
    matches!(r#type, "LocalObjectReference" | "ConfigMapVolumeSource")
        || matches!(form, Some("KeySelector" | "EnvSource" | "Projection"))
}

fn default(owner: &str, field: &str) -> Option<Value> {
    Some(match (owner, field) {
        (_, "name") if names_local_object(owner) => json!(""),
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
    })
}

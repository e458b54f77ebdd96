//! Gives a job with the annotation `checkpoint.example/size` a volume that outlives its retries.
//!
//! `supervise` creates the claim, and `mutate` mounts it in Ray's containers.

use rayprism_policy_sdk::{Actions, Document, Lasts, ObjectState, Patch, Phase, PodSet, Policy, Quantity, Result};
use rayprism_policy_sdk::{Subject, Value, View, Violation, Workload, escape, export_policy, json};

/// The annotation that asks for a volume, and gives its size.
const SIZE: &str = "checkpoint.example/size";
/// The volume's name in a Pod.
const VOLUME: &str = "checkpoint-volume";
const ACCESS_MODES: [&str; 3] = ["ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];

#[derive(serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    storage_class_name: Option<String>,
    access_mode: String,
    mount_path: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            storage_class_name: None,
            // A cluster's Pods may be on several nodes.
            access_mode: "ReadWriteMany".to_owned(),
            mount_path: "/checkpoints".to_owned(),
        }
    }
}

fn check_config(config: &Config) -> Vec<Violation> {
    let mut violations = Vec::new();
    if !ACCESS_MODES.contains(&config.access_mode.as_str()) {
        let message = format!("must be one of {}", ACCESS_MODES.join(", "));
        violations.push(Violation::new("config.accessMode", message));
    }
    if !config.mount_path.starts_with('/') {
        violations.push(Violation::new("config.mountPath", "must begin with a slash"));
    }
    violations
}

fn claim_name(job: &Document) -> String {
    format!("{}-checkpoints", job.name())
}

fn is_size(text: &str) -> bool {
    Quantity::try_from(json!(text)).is_ok_and(|size| size.value() > 0.0)
}

/// Returns the size that the workload asks for, if it is a job and does.
fn asked_size(subject: &Subject) -> Option<String> {
    if !subject.is_job() {
        return None;
    }
    subject.owner.annotation(SIZE)
}

/// Returns the head and the worker groups. The first container of each is Ray's.
fn ray_pods(subject: &Subject) -> impl Iterator<Item = &PodSet> {
    subject.pods.iter().filter(|pods| pods.role != "other")
}

fn mutate(subject: &Subject, config: &Config, patch: &mut Patch) -> Result<()> {
    if asked_size(subject).is_none() {
        return Ok(());
    }
    let volume = json!({"name": VOLUME, "persistentVolumeClaim": {"claimName": claim_name(&subject.owner)}});
    let mount = json!({"name": VOLUME, "mountPath": config.mount_path});
    let variable = json!({"name": "CHECKPOINT_DIR", "value": config.mount_path});
    for pods in ray_pods(subject) {
        let pod = format!("{}/spec", pods.pointer);
        patch.push_default(&format!("{pod}/volumes"), &["name"], volume.clone());
        patch.push_default(
            &format!("{pod}/containers/0/volumeMounts"),
            &["mountPath"],
            mount.clone(),
        );
        patch.push_default(&format!("{pod}/containers/0/env"), &["name"], variable.clone());
    }
    Ok(())
}

/// Denies a job that would run without the volume that it asks for.
fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let Some(size) = asked_size(subject) else {
        return Ok(Vec::new());
    };
    let field = format!("/owner/metadata/annotations/{}", escape(SIZE));
    let mut violations = Vec::new();
    if !is_size(&size) {
        violations.push(Violation::new(
            &field,
            format!("must be a size such as 10Gi, not {size:?}"),
        ));
    }
    if subject.cluster.is_none() {
        let message = "cannot be used with clusterSelector, since that cluster's Pods exist already";
        violations.push(Violation::new(&field, message));
    }
    for pods in ray_pods(subject) {
        let pointer = format!("{}/spec/containers/0/volumeMounts", pods.pointer);
        let is_in_the_way = |mount: &Value| mount["mountPath"] == config.mount_path && mount["name"] != VOLUME;
        let mounts = subject.at(&pointer);
        if mounts.as_array().is_some_and(|mounts| mounts.iter().any(is_in_the_way)) {
            let message = format!(
                "{} is for the checkpoints. Mount this volume elsewhere",
                config.mount_path
            );
            violations.push(Violation::new(pointer, message));
        }
    }
    Ok(violations)
}

fn supervise(view: &View, config: &Config, actions: &mut Actions) -> Result<()> {
    let Some(size) = view.resource.annotation(SIZE).filter(|size| is_size(size)) else {
        return Ok(());
    };
    let name = claim_name(&view.resource);
    // A job that was running before the policy came has no mount, and gets its claim with its next attempt.
    if view.phase != Phase::Pending && view.object("PersistentVolumeClaim", &name).is_none() {
        return Ok(());
    }
    // The job need not wait until the claim is bound, which many classes do only for a Pod.
    match actions.create_once(claim(&name, &size, config), Lasts::Job) {
        ObjectState::Live(_) => {}
        ObjectState::Refused(error) => actions.hold(format!("The claim {name} cannot be created: {error}")),
        ObjectState::Gone => actions.end("CheckpointsLost", format!("The claim {name} has been deleted.")),
        _ => actions.hold(format!("The claim {name} is being created.")),
    }
    Ok(())
}

fn claim(name: &str, size: &str, config: &Config) -> Value {
    let mut spec = json!({"accessModes": [config.access_mode], "resources": {"requests": {"storage": size}}});
    if let Some(class) = &config.storage_class_name {
        spec["storageClassName"] = json!(class);
    }
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

export_policy!(
    Policy::new("CheckpointVolume", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .mutate(mutate)
        .validate(validate)
        .supervise(&[Workload::RayJob], supervise)
        .creates("v1", "PersistentVolumeClaim")
);

//! Defaults: what every Pod and every job gets, unless it has its own.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use rayprism_policy_sdk::{Patch, PodSet, Policy, Result, Subject, Value, Violation, escape, export_policy};

const DEADLINE: &str = "/owner/spec/activeDeadlineSeconds";
const SHUTDOWN: &str = "/owner/spec/shutdownAfterJobFinishes";
const TTL: &str = "/owner/spec/ttlSecondsAfterFinished";

/// An item of one of Kubernetes' lists. The host checks it as part of the Pod.
type Item = BTreeMap<String, Value>;

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    node_selector: BTreeMap<String, String>,
    env: Vec<Item>,
    tolerations: Vec<Item>,
    volumes: Vec<Item>,
    volume_mounts: Vec<Item>,
    active_deadline_seconds: Option<NonZeroU32>,
    ttl_seconds_after_finished: Option<u32>,
}

fn check_config(config: &Config) -> Vec<Violation> {
    let mut violations = require_key("env", &config.env, "name");
    violations.extend(check_env_values(&config.env));
    violations.extend(require_key("volumes", &config.volumes, "name"));
    violations.extend(check_mounts_have_volumes(config));
    violations.extend(require_key("volumeMounts", &config.volume_mounts, "mountPath"));
    violations
}

/// Checks that each item of the config's `list` has some text under `key`.
fn require_key(list: &str, items: &[Item], key: &str) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (index, item) in items.iter().enumerate() {
        if get(item, key).as_str().is_none_or(str::is_empty) {
            violations.push(Violation::new(format!("config.{list}[{index}].{key}"), "is needed"));
        }
    }
    violations
}

fn check_env_values(variables: &[Item]) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (index, variable) in variables.iter().enumerate() {
        if !matches!(get(variable, "value"), Value::Null | Value::String(_)) {
            let field = format!("config.env[{index}].value");
            violations.push(Violation::new(field, "must be a string; put it in quotes"));
        }
    }
    violations
}

fn check_mounts_have_volumes(config: &Config) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (index, mount) in config.volume_mounts.iter().enumerate() {
        let name = get(mount, "name");
        if !config.volumes.iter().any(|volume| volume.get("name") == Some(name)) {
            let field = format!("config.volumeMounts[{index}].name");
            violations.push(Violation::new(field, "must be the name of one of config.volumes"));
        }
    }
    violations
}

fn mutate(subject: &Subject, config: &Config, patch: &mut Patch) -> Result<()> {
    for variable in &config.env {
        patch.default_env(to_value(variable));
    }
    for pods in &subject.pods {
        mutate_template(pods, config, patch);
    }
    if subject.is_job() {
        mutate_job(config, patch);
    }
    Ok(())
}

/// Gives one Pod template the config's labels, annotations, node selector, tolerations and volumes, and its containers
/// the mounts. What the template has already is kept, and init containers get nothing.
fn mutate_template(pods: &PodSet, config: &Config, patch: &mut Patch) {
    let template = &pods.pointer;
    let maps = [
        ("metadata/labels", &config.labels),
        ("metadata/annotations", &config.annotations),
        ("spec/nodeSelector", &config.node_selector),
    ];
    for (field, entries) in maps {
        for (key, value) in entries {
            patch.set_default(&format!("{template}/{field}/{}", escape(key)), value.as_str());
        }
    }

    for toleration in &config.tolerations {
        let list = format!("{template}/spec/tolerations");
        patch.push_default(&list, &["key", "effect"], to_value(toleration));
    }
    for volume in &config.volumes {
        patch.push_default(&format!("{template}/spec/volumes"), &["name"], to_value(volume));
    }
    for container in pods.containers.iter().filter(|container| !container.init) {
        // A container that the operator adds is in no template, and so cannot be changed.
        let Some(pointer) = &container.pointer else {
            continue;
        };
        for mount in &config.volume_mounts {
            patch.push_default(&format!("{pointer}/volumeMounts"), &["mountPath"], to_value(mount));
        }
    }
}

/// Gives a RayJob the config's deadline and TTL, where it has none of its own.
fn mutate_job(config: &Config, patch: &mut Patch) {
    if let Some(seconds) = config.active_deadline_seconds {
        patch.set_default(DEADLINE, seconds.get());
    }

    let default_ttl = config.ttl_seconds_after_finished.unwrap_or(0);
    // Only a job that shuts its cluster down can have a TTL.
    if default_ttl > 0 && *patch.get(SHUTDOWN) == true {
        // The API server fills in a TTL of 0, so that counts as unset.
        let own_ttl = patch.get(TTL).as_u64().unwrap_or(0);
        if own_ttl == 0 {
            patch.set(TTL, default_ttl);
        }
    }
}

/// Returns an item's value for `key`, or `null` if it has none.
fn get<'a>(item: &'a Item, key: &str) -> &'a Value {
    item.get(key).unwrap_or(&Value::Null)
}

fn to_value(item: &Item) -> Value {
    item.clone().into_iter().collect()
}

export_policy!(
    Policy::new("Defaults", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .mutate(mutate)
);

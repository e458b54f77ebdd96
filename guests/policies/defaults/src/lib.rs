//! Defaults: what every Pod and every job gets, unless it has its own.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use rayprism_policy_sdk::{Patch, PodSet, Policy, Result, Subject, Value, Violation, escape, export_policy};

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
    let mut violations = Vec::new();
    let mut require = |list: &str, items: &[Item], key: &str, holds: &dyn Fn(&Value) -> bool, message: &str| {
        let wrong = items
            .iter()
            .enumerate()
            .filter(|(_, item)| !holds(item.get(key).unwrap_or(&Value::Null)));
        violations.extend(wrong.map(|(index, _)| Violation::new(format!("config.{list}[{index}].{key}"), message)));
    };
    let is_name = |value: &Value| value.as_str().is_some_and(|name| !name.is_empty());
    let is_volume = |name: &Value| config.volumes.iter().any(|volume| volume.get("name") == Some(name));
    require("env", &config.env, "name", &is_name, "is needed");
    require(
        "env",
        &config.env,
        "value",
        &|value| value.is_null() || value.is_string(),
        "must be a string; put it in quotes",
    );
    require("volumes", &config.volumes, "name", &is_name, "is needed");
    require(
        "volumeMounts",
        &config.volume_mounts,
        "name",
        &is_volume,
        "must be the name of one of config.volumes",
    );
    require(
        "volumeMounts",
        &config.volume_mounts,
        "mountPath",
        &is_name,
        "is needed",
    );
    violations
}

fn mutate(subject: &Subject, config: &Config, patch: &mut Patch) -> Result<()> {
    config
        .env
        .iter()
        .for_each(|variable| patch.default_env(to_value(variable)));
    subject
        .pods
        .iter()
        .for_each(|pods| mutate_template(pods, config, patch));
    if subject.is_job() {
        mutate_job(config, patch);
    }
    Ok(())
}

fn mutate_template(
    PodSet {
        pointer: template,
        containers,
        ..
    }: &PodSet,
    config: &Config,
    patch: &mut Patch,
) {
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
    let mut extend = |list: String, keys: &[&str], items: &[Item]| {
        items
            .iter()
            .for_each(|item| patch.push_default(&list, keys, to_value(item)));
    };
    extend(
        format!("{template}/spec/tolerations"),
        &["key", "effect"],
        &config.tolerations,
    );
    extend(format!("{template}/spec/volumes"), &["name"], &config.volumes);
    for container in containers
        .iter()
        .filter(|it| !it.init)
        .filter_map(|it| it.pointer.as_ref())
    {
        extend(
            format!("{container}/volumeMounts"),
            &["mountPath"],
            &config.volume_mounts,
        );
    }
}

fn mutate_job(config: &Config, patch: &mut Patch) {
    if let Some(seconds) = config.active_deadline_seconds {
        patch.set_default("/owner/spec/activeDeadlineSeconds", seconds.get());
    }
    // The API server fills in a TTL of 0, so that counts as unset. Only a job that shuts its cluster down can have one.
    let ttl = "/owner/spec/ttlSecondsAfterFinished";
    if let Some(seconds) = config.ttl_seconds_after_finished.filter(|seconds| *seconds > 0)
        && *patch.get("/owner/spec/shutdownAfterJobFinishes") == true
        && patch.get(ttl).as_u64().unwrap_or(0) == 0
    {
        patch.set(ttl, seconds);
    }
}

fn to_value(item: &Item) -> Value {
    item.clone().into_iter().collect()
}

export_policy!(
    Policy::new("Defaults", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .mutate(mutate)
);

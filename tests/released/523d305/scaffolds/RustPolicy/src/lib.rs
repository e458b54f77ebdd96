//! RustPolicy: no container may be named as one of the config's `forbiddenNames`.

use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    forbidden_names: Vec<String>,
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let forbidden = subject.containers().filter(|container| config.forbidden_names.contains(&container.name));
    Ok(forbidden.map(|container| Violation::new(&container.field, "has a forbidden name. Rename it")).collect())
}

export_policy!(Policy::new("RustPolicy", env!("CARGO_PKG_VERSION")).validate(validate));

//! @NAME@: no container may be named as one of the config's `forbiddenNames`.

use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    forbidden_names: Vec<String>,
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    for container in subject.containers() {
        if config.forbidden_names.contains(&container.name) {
            violations.push(Violation::new(&container.field, "has a forbidden name. Rename it"));
        }
    }
    Ok(violations)
}

export_policy!(Policy::new("@NAME@", env!("CARGO_PKG_VERSION")).validate(validate));

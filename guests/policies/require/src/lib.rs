//! Require: the labels, the modes and the settings that every workload must have.

use rayprism_policy_sdk::{Document, Policy, Result, Subject, Violation, export_policy};

#[derive(Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// Keys, each of which needs a value.
    labels: Vec<String>,
    modes: Vec<String>,
    token_auth: bool,
    shutdown_after_job_finishes: bool,
}

fn check_config(config: &Config) -> Vec<Violation> {
    let remedy = "set labels, modes, tokenAuth or shutdownAfterJobFinishes";
    Vec::from_iter((*config == Config::default()).then(|| Violation::new("config", remedy)))
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let missing = config
        .labels
        .iter()
        .filter(|key| subject.label(key).is_none_or(|value| value.is_empty()));
    let mut violations: Vec<_> = missing
        .map(|key| Violation::new(format!("owner.metadata.labels.{key}"), "is required. Add that label"))
        .collect();

    if let Some(mode) = subject.owner.string("/spec/submissionMode")
        && !config.modes.is_empty()
        && !config.modes.contains(&mode)
    {
        let message = format!("{mode} is not allowed. Use {}", config.modes.join(" or "));
        violations.push(Violation::new("owner.spec.submissionMode", message));
    }
    // A job on a selected cluster answers for neither that cluster's auth nor its end.
    let Some(cluster) = &subject.cluster else {
        return Ok(violations);
    };
    if config.token_auth {
        violations.extend(check_token_auth(cluster));
    }
    if config.shutdown_after_job_finishes
        && subject.is_job()
        && subject.owner.at("/spec/shutdownAfterJobFinishes") != true
    {
        violations.push(Violation::new("owner.spec.shutdownAfterJobFinishes", "must be true"));
    }
    Ok(violations)
}

fn check_token_auth(cluster: &Document) -> Option<Violation> {
    if cluster.at("/spec/authOptions/mode") != "token" {
        return Some(Violation::new("cluster.spec.authOptions.mode", "must be token"));
    }
    // The head's own variable wins over the one that the operator would give it.
    let variables = cluster.at("/spec/headGroupSpec/template/spec/containers/0/env");
    let index = variables
        .as_array()?
        .iter()
        .position(|it| it["name"] == "RAY_AUTH_MODE" && it["value"] != "token")?;
    let field = format!("cluster.spec.headGroupSpec.template.spec.containers[0].env[{index}]");
    Some(Violation::new(
        field,
        "RAY_AUTH_MODE would turn token auth off. Remove it",
    ))
}

export_policy!(
    Policy::new("Require", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);

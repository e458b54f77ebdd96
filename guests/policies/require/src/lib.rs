//! Require: the labels, the modes and the settings that every workload must have.

use rayprism_policy_sdk::{Document, Policy, Result, Subject, Violation, export_policy};

#[derive(Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// The keys of the labels that need a value.
    labels: Vec<String>,
    /// The submission modes that are allowed. An empty list allows all.
    modes: Vec<String>,
    /// Whether a cluster's dashboard must ask for a token.
    token_auth: bool,
    /// Whether a job must shut its cluster down.
    shutdown_after_job_finishes: bool,
}

fn check_config(config: &Config) -> Vec<Violation> {
    if *config == Config::default() {
        let remedy = "set labels, modes, tokenAuth or shutdownAfterJobFinishes";
        return vec![Violation::new("config", remedy)];
    }
    Vec::new()
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    for key in &config.labels {
        violations.extend(check_label(subject, key).err());
    }
    violations.extend(check_mode(subject, &config.modes).err());

    // A job on a selected cluster answers for neither that cluster's auth nor its end.
    if let Some(cluster) = &subject.cluster {
        if config.token_auth {
            violations.extend(check_token_auth(cluster).err());
        }
        if config.shutdown_after_job_finishes {
            violations.extend(check_shutdown(subject).err());
        }
    }
    Ok(violations)
}

fn check_label(subject: &Subject, key: &str) -> Result<(), Violation> {
    if subject.label(key).is_some_and(|value| !value.is_empty()) {
        return Ok(());
    }
    let field = format!("owner.metadata.labels.{key}");
    Err(Violation::new(field, "is required. Add that label"))
}

fn check_mode(subject: &Subject, allowed: &[String]) -> Result<(), Violation> {
    // Only a job has a mode.
    let Some(mode) = subject.owner.string("/spec/submissionMode") else {
        return Ok(());
    };
    if allowed.is_empty() || allowed.contains(&mode) {
        return Ok(());
    }
    let message = format!("{mode} is not allowed. Use {}", allowed.join(" or "));
    Err(Violation::new("owner.spec.submissionMode", message))
}

/// Checks that the cluster's spec asks for token auth, and that no variable in the head's `env` overrides that.
fn check_token_auth(cluster: &Document) -> Result<(), Violation> {
    if cluster.at("/spec/authOptions/mode") != "token" {
        return Err(Violation::new("cluster.spec.authOptions.mode", "must be token"));
    }
    // The head's own variable wins over the one that the operator would give it.
    let variables = cluster.at("/spec/headGroupSpec/template/spec/containers/0/env");
    for (index, variable) in variables.as_array().into_iter().flatten().enumerate() {
        if variable["name"] == "RAY_AUTH_MODE" && variable["value"] != "token" {
            let field = format!("cluster.spec.headGroupSpec.template.spec.containers[0].env[{index}]");
            let message = "RAY_AUTH_MODE would turn token auth off. Remove it";
            return Err(Violation::new(field, message));
        }
    }
    Ok(())
}

fn check_shutdown(subject: &Subject) -> Result<(), Violation> {
    if subject.is_job() && subject.owner.at("/spec/shutdownAfterJobFinishes") != true {
        return Err(Violation::new("owner.spec.shutdownAfterJobFinishes", "must be true"));
    }
    Ok(())
}

export_policy!(
    Policy::new("Require", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);

//! Limits: caps on what one workload may hold when it is as large as it can get.

use std::collections::BTreeMap;

use rayprism_policy_sdk::{PodSet, Policy, Quantity, Result, Subject, Violation, export_policy};

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// A cap for each resource, on the sum over all Pods.
    max_resources: BTreeMap<String, Quantity>,
    /// A cap on the number of worker Pods.
    max_workers: Option<u64>,
    /// A job must have a deadline, and no later one than this.
    max_active_deadline_seconds: Option<u32>,
}

fn check_config(config: &Config) -> Vec<Violation> {
    if config.max_active_deadline_seconds == Some(0) {
        return vec![Violation::new("config.maxActiveDeadlineSeconds", "must be positive")];
    }
    if config.max_resources.is_empty() && config.max_workers.is_none() && config.max_active_deadline_seconds.is_none() {
        let remedy = "set maxResources, maxWorkers or maxActiveDeadlineSeconds";
        return vec![Violation::new("config", remedy)];
    }
    Vec::new()
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    for (resource, cap) in &config.max_resources {
        violations.extend(check_resource(subject, resource, cap).err());
    }
    if let Some(cap) = config.max_workers {
        violations.extend(check_workers(subject, cap).err());
    }
    if let Some(cap) = config.max_active_deadline_seconds {
        violations.extend(check_deadline(subject, cap).err());
    }
    Ok(violations)
}

/// Checks the workload's total of `resource` against `cap`. The violation points at the Pods that hold most of the
/// resource, since that is where to save.
fn check_resource(subject: &Subject, resource: &str, cap: &Quantity) -> Result<(), Violation> {
    let Some(total) = subject.totals.resources.get(resource) else {
        return Ok(());
    };
    if total.value() <= cap.value() {
        return Ok(());
    }

    let mut field = "cluster.spec";
    let mut share = String::new();
    if let Some(largest) = largest_holder(subject, resource) {
        field = &largest.field;
        if let Some(each) = largest.resources.get(resource) {
            share = format!(" ({} Pod(s) of {each} here)", largest.max_count);
        }
    }
    let remedy = "Ask for less, or for fewer Pods";
    let message = format!("the workload can grow to {total} {resource}{share}, and may have {cap}. {remedy}");
    Err(Violation::new(field, message))
}

/// Returns the set of Pods that can hold most of a resource.
fn largest_holder<'a>(subject: &'a Subject, resource: &str) -> Option<&'a PodSet> {
    let amount = |pods: &PodSet| {
        let each = pods.resources.get(resource).map_or(0.0, Quantity::value);
        each * pods.max_count as f64
    };
    subject
        .pods
        .iter()
        .max_by(|one, other| amount(one).total_cmp(&amount(other)))
}

fn check_workers(subject: &Subject, cap: u64) -> Result<(), Violation> {
    let workers = subject.totals.workers;
    if workers <= cap {
        return Ok(());
    }
    let remedy = "Lower replicas, maxReplicas or numOfHosts";
    let message = format!("the cluster can grow to {workers} worker Pods, and may have {cap}. {remedy}");
    Err(Violation::new("cluster.spec.workerGroupSpecs", message))
}

/// Checks that a RayJob has an `activeDeadlineSeconds` of at most `cap`. Any other kind passes.
fn check_deadline(subject: &Subject, cap: u32) -> Result<(), Violation> {
    if !subject.is_job() {
        return Ok(());
    }
    // The host takes 0 or less for no deadline, and a running job can be edited to that.
    let allowed = 1..=i64::from(cap);
    let deadline = subject.owner.at("/spec/activeDeadlineSeconds").as_i64();
    if deadline.is_some_and(|seconds| allowed.contains(&seconds)) {
        return Ok(());
    }
    let message = format!("must be set, to at most {cap}");
    Err(Violation::new("owner.spec.activeDeadlineSeconds", message))
}

export_policy!(
    Policy::new("Limits", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);

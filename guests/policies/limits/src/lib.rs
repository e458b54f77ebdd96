//! Limits: caps on what one workload may hold when it is as large as it can get.

use std::collections::BTreeMap;

use rayprism_policy_sdk::{PodSet, Policy, Quantity, Result, Subject, Violation, export_policy};

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    max_resources: BTreeMap<String, Quantity>,
    /// In Pods.
    max_workers: Option<u64>,
    max_active_deadline_seconds: Option<u32>,
}

fn check_config(config: &Config) -> Vec<Violation> {
    let is_empty =
        config.max_resources.is_empty() && config.max_workers.is_none() && config.max_active_deadline_seconds.is_none();
    match config.max_active_deadline_seconds {
        Some(0) => vec![Violation::new("config.maxActiveDeadlineSeconds", "must be positive")],
        _ if is_empty => vec![Violation::new(
            "config",
            "set maxResources, maxWorkers or maxActiveDeadlineSeconds",
        )],
        _ => Vec::new(),
    }
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let resources = config
        .max_resources
        .iter()
        .filter_map(|(resource, cap)| check_resource(subject, resource, cap));
    let workers = config.max_workers.and_then(|cap| check_workers(subject, cap));
    let deadline = config
        .max_active_deadline_seconds
        .and_then(|cap| check_deadline(subject, cap));
    Ok(resources.chain(workers).chain(deadline).collect())
}

/// Blames the Pods that hold most.
fn check_resource(subject: &Subject, resource: &str, cap: &Quantity) -> Option<Violation> {
    let total = subject
        .totals
        .resources
        .get(resource)
        .filter(|total| total.value() > cap.value())?;
    let held = |pods: &PodSet| pods.resources.get(resource).map_or(0.0, Quantity::value) * pods.max_count as f64;
    let largest = subject
        .pods
        .iter()
        .max_by(|one, other| held(one).total_cmp(&held(other)));
    let share = largest.and_then(|pods| {
        Some(format!(
            " ({} Pod(s) of {} here)",
            pods.max_count,
            pods.resources.get(resource)?
        ))
    });
    let message = format!(
        "the workload can grow to {total} {resource}{}, and may have {cap}. Ask for less, or for fewer Pods",
        share.unwrap_or_default()
    );
    Some(Violation::new(
        largest.map_or("cluster.spec", |pods| &pods.field),
        message,
    ))
}

fn check_workers(subject: &Subject, cap: u64) -> Option<Violation> {
    let workers = Some(subject.totals.workers).filter(|workers| *workers > cap)?;
    let remedy = "Lower replicas, maxReplicas or numOfHosts";
    let message = format!("the cluster can grow to {workers} worker Pods, and may have {cap}. {remedy}");
    Some(Violation::new("cluster.spec.workerGroupSpecs", message))
}

fn check_deadline(subject: &Subject, cap: u32) -> Option<Violation> {
    if !subject.is_job() {
        return None;
    }
    // The host takes 0 or less for no deadline, and a running job can be edited to that.
    let allowed = 1..=i64::from(cap);
    let deadline = subject.owner.at("/spec/activeDeadlineSeconds").as_i64();
    if deadline.is_some_and(|seconds| allowed.contains(&seconds)) {
        return None;
    }
    let message = format!("must be set, to at most {cap}");
    Some(Violation::new("owner.spec.activeDeadlineSeconds", message))
}

export_policy!(
    Policy::new("Limits", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);

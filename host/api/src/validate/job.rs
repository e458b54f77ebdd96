//! The rules for a RayJob that hold in every mode. A mode's guest adds its own.

use std::num::NonZeroU32;

use super::cluster::check_embedded_cluster;
use super::rules::{NEGATIVE, Rules};
use super::violation::Violation;
use crate::cluster::first_container;
use crate::job::{DeletionChoice, DeletionPolicy, DeletionRule, DeletionStrategy, JobStatus, Phase, RayJobSpec};
use crate::object::Meta;
use crate::{keys, text};

/// A job's name is a label's value on all of its objects.
const MAX_NAME: usize = 63;
/// Ray makes file names of the id.
const MAX_JOB_ID: usize = 200;

/// Checks everything but the request, which [`RayJobSpec::request`] checks as it builds it.
pub fn job(metadata: &Meta, spec: &RayJobSpec) -> Vec<Violation> {
    let mut violations = Vec::new();
    check_metadata(&mut Rules::new("metadata", &mut violations), metadata);
    if let Err(violation) = job_id(&spec.job_id) {
        violations.push(violation);
    }

    let mut rules = Rules::new("spec", &mut violations);
    check_numbers(&mut rules, spec);
    check_submission(&mut rules, spec);
    check_shutdown(&mut rules, spec);
    check_cluster(&mut rules, metadata, spec);
    if let Some(strategy) = &spec.deletion_strategy {
        check_deletion(&mut rules.below("deletionStrategy"), spec, strategy);
    }
    violations
}

/// Checks a job's submission id. Ray takes any id, but cannot find a job again whose id needs escaping in a URL or in
/// a file name.
pub fn job_id(id: &str) -> Result<(), Violation> {
    let invalid = |message: &str| Err(Violation::new("spec.jobId", message));
    let needs_escaping = |character: &char| "/?#%{}".contains(*character) || character.is_control();
    if let Some(character) = id.chars().find(needs_escaping) {
        return invalid(&format!("holds {character:?}, and Ray cannot route such an id"));
    }
    if id.len() > MAX_JOB_ID {
        return invalid(&format!("has {} bytes, and may have {MAX_JOB_ID}", id.len()));
    }
    if matches!(id, "." | "..") {
        return invalid("is a relative path, and Ray cannot route such an id");
    }
    Ok(())
}

/// Checks the job's name and our annotations. The API server checks the name's form too, but `render` runs without one.
fn check_metadata(rules: &mut Rules, metadata: &Meta) {
    if metadata.name.len() > MAX_NAME {
        rules.reject_long_name(&metadata.name, MAX_NAME);
    } else if !text::is_dns_subdomain(&metadata.name) {
        let form = "must be lower-case letters and digits, with dashes or single dots between them";
        rules.reject("name", form);
    }

    let mut rules = rules.below("annotations");
    if let Some(value) = metadata.annotation(keys::SAVE_LOGS)
        && value.parse::<bool>().is_err()
    {
        rules.reject(keys::SAVE_LOGS, "must be true or false");
    }
    if let Some(value) = metadata.annotation(keys::FAIL_FAST_SECONDS)
        && value.parse::<NonZeroU32>().is_err()
    {
        rules.reject(keys::FAIL_FAST_SECONDS, "must be a positive number of seconds");
    }
}

fn check_numbers(rules: &mut Rules, spec: &RayJobSpec) {
    let deadlines = [
        ("activeDeadlineSeconds", spec.active_deadline_seconds),
        ("preRunningDeadlineSeconds", spec.pre_running_deadline_seconds),
    ];
    for (field, seconds) in deadlines {
        if seconds.is_some_and(|seconds| seconds <= 0) {
            rules.reject(field, "must be positive");
        }
    }

    let submitter_retries = spec.submitter_config.as_ref().and_then(|config| config.backoff_limit);
    let amounts: [(_, f64); _] = [
        ("backoffLimit", spec.backoff_limit.into()),
        ("submitterConfig.backoffLimit", submitter_retries.unwrap_or(0).into()),
        ("ttlSecondsAfterFinished", spec.ttl_seconds_after_finished.into()),
        ("entrypointNumCpus", spec.entrypoint_num_cpus),
        ("entrypointNumGpus", spec.entrypoint_num_gpus),
    ];
    for (field, amount) in amounts {
        if amount < 0.0 {
            rules.reject(field, NEGATIVE);
        }
    }
}

fn check_submission(rules: &mut Rules, spec: &RayJobSpec) {
    if !text::is_label_value(&spec.submission_mode) {
        rules.reject("submissionMode", "is not a mode's name");
    }
    if let Some(template) = &spec.submitter_pod_template
        && first_container(template).is_none()
    {
        rules.reject("submitterPodTemplate", "needs a container");
    }
}

fn check_shutdown(rules: &mut Rules, spec: &RayJobSpec) {
    let needs_shutdown = "needs shutdownAfterJobFinishes: true";
    if spec.suspend && !spec.can_be_suspended() {
        rules.reject("suspend", needs_shutdown);
    }
    if spec.ttl_seconds_after_finished > 0 && !spec.shutdown_after_job_finishes {
        rules.reject("ttlSecondsAfterFinished", needs_shutdown);
    }
}

fn check_cluster(rules: &mut Rules, metadata: &Meta, spec: &RayJobSpec) {
    let has_selector = !spec.cluster_selector.is_empty();
    if !has_selector && spec.ray_cluster_spec.is_none() {
        rules.reject("rayClusterSpec", "is needed, unless clusterSelector is set");
    }
    if has_selector && !spec.selected_cluster().is_some_and(text::is_dns_subdomain) {
        rules.reject(
            "clusterSelector",
            format!("needs a cluster's name under {}", keys::CLUSTER),
        );
    }
    if let Some(cluster) = &spec.ray_cluster_spec {
        check_embedded_cluster(&mut rules.below("rayClusterSpec"), metadata, cluster, "RayJob");
    }
}

/// Checks a deletion strategy, which must have either both `onSuccess` and `onFailure`, or `deletionRules`.
fn check_deletion(rules: &mut Rules, spec: &RayJobSpec, strategy: &DeletionStrategy) {
    let choices = [("onSuccess", &strategy.on_success), ("onFailure", &strategy.on_failure)];
    if strategy.deletion_rules.is_empty() {
        for (field, choice) in choices {
            check_deletion_choice(rules, spec, field, choice.as_ref());
        }
        return;
    }

    for (field, choice) in choices {
        if choice.is_some() {
            rules.reject(field, "cannot be used with deletionRules");
        }
    }
    if spec.shutdown_after_job_finishes {
        rules.reject("deletionRules", "cannot be used with shutdownAfterJobFinishes");
    }
    for (index, rule) in strategy.deletion_rules.iter().enumerate() {
        let mut rules = rules.below(format_args!("deletionRules[{index}]"));
        check_deletion_policy(&mut rules, spec, "policy", rule.policy);
        check_deletion_rule(&mut rules, rule, &strategy.deletion_rules[..index]);
    }
}

/// Checks `onSuccess` or `onFailure`, whichever `field` names, in a strategy that has no `deletionRules`.
fn check_deletion_choice(rules: &mut Rules, spec: &RayJobSpec, field: &str, choice: Option<&DeletionChoice>) {
    let Some(policy) = choice.and_then(|choice| choice.policy) else {
        rules.reject(field, "needs a policy, unless deletionRules is used");
        return;
    };
    if policy == DeletionPolicy::DeleteNone && spec.shutdown_after_job_finishes {
        rules.reject(field, "DeleteNone contradicts shutdownAfterJobFinishes");
    }
    check_deletion_policy(rules, spec, field, policy);
}

/// Rejects a policy that would delete from a selected cluster, or delete workers that an autoscaler manages.
fn check_deletion_policy(rules: &mut Rules, spec: &RayJobSpec, field: &str, policy: DeletionPolicy) {
    let touches_cluster = matches!(policy, DeletionPolicy::DeleteCluster | DeletionPolicy::DeleteWorkers);
    if touches_cluster && !spec.cluster_selector.is_empty() {
        rules.reject(field, format!("{policy:?} cannot be used with clusterSelector"));
    }
    let autoscales = matches!(&spec.ray_cluster_spec, Some(cluster) if cluster.is_autoscaling());
    if policy == DeletionPolicy::DeleteWorkers && autoscales {
        rules.reject(field, "DeleteWorkers cannot be used with autoscaling");
    }
}

/// Checks one rule's condition, and compares the rule with the `earlier` ones that wait for the same result. Among
/// those, no policy may repeat, and a rule that deletes more may not be due sooner than one that deletes less, unless
/// that is `DeleteNone`.
fn check_deletion_rule(rules: &mut Rules, rule: &DeletionRule, earlier: &[DeletionRule]) {
    let trigger = |rule: &DeletionRule| (rule.condition.job_status, rule.condition.job_deployment_status);
    let is_known_trigger = matches!(
        trigger(rule),
        (Some(JobStatus::Succeeded | JobStatus::Failed), None) | (None, Some(Phase::Failed))
    );
    if !is_known_trigger {
        let message = "needs either a jobStatus of SUCCEEDED or FAILED, or a jobDeploymentStatus of Failed";
        rules.reject("condition", message);
    }
    if rule.condition.ttl_seconds < 0 {
        rules.reject("condition.ttlSeconds", NEGATIVE);
    }

    let peers: Vec<_> = earlier.iter().filter(|peer| trigger(peer) == trigger(rule)).collect();
    if peers.iter().any(|peer| peer.policy == rule.policy) {
        rules.reject("policy", format!("{:?} appears twice for this condition", rule.policy));
    }
    if peers
        .iter()
        .any(|peer| comes_too_late(peer, rule) || comes_too_late(rule, peer))
    {
        let message = "must not fall from DeleteWorkers to DeleteCluster to DeleteSelf";
        rules.reject("condition.ttlSeconds", message);
    }
}

/// Whether `rule` could never apply, because `other` deletes more and does so sooner.
fn comes_too_late(rule: &DeletionRule, other: &DeletionRule) -> bool {
    rule.policy != DeletionPolicy::DeleteNone
        && rule.policy < other.policy
        && rule.condition.ttl_seconds > other.condition.ttl_seconds
}

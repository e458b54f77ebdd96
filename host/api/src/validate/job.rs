//! The rules for a RayJob that hold in every mode. A guest adds its own.

use std::num::NonZeroU32;

use super::{Rules, Violation};
use crate::job::{DeletionPolicy, DeletionRule, DeletionStrategy, JobStatus, Phase, RayJobSpec};
use crate::object::Meta;
use crate::{cluster, keys, text};

/// Of the part of a cluster's name that is its owner's. That leaves room for a suffix and then `-serve-svc`, within a
/// Service name's 63.
pub const MAX_CLUSTER_PREFIX: usize = 47;
/// A job's name is a label's value on all of its objects.
const MAX_NAME: usize = 63;
/// Ray makes file names of the id.
const MAX_JOB_ID: usize = 200;

/// Checks everything but the request, which [`RayJobSpec::request`] checks as it builds it.
pub fn job(metadata: &Meta, spec: &RayJobSpec) -> Vec<Violation> {
    let mut found = Vec::new();
    check_metadata(&mut Rules::new("metadata", &mut found), metadata);
    found.extend(job_id(&spec.job_id).err());
    let mut rules = Rules::new("spec", &mut found);

    for (field, seconds) in [
        ("activeDeadlineSeconds", spec.active_deadline_seconds),
        ("preRunningDeadlineSeconds", spec.pre_running_deadline_seconds),
    ] {
        rules.refuse_if(seconds.is_some_and(|seconds| seconds <= 0), field, "must be positive");
    }
    let submitter_retries = spec.submitter_config.as_ref().and_then(|config| config.backoff_limit);
    for (field, value) in [
        ("backoffLimit", spec.backoff_limit.into()),
        ("submitterConfig.backoffLimit", submitter_retries.unwrap_or(0).into()),
        ("ttlSecondsAfterFinished", spec.ttl_seconds_after_finished.into()),
        ("entrypointNumCpus", spec.entrypoint_num_cpus),
        ("entrypointNumGpus", spec.entrypoint_num_gpus),
    ] {
        rules.refuse_if(value < 0.0, field, "must not be negative");
    }
    rules.refuse_if(
        !text::is_label_value(&spec.submission_mode),
        "submissionMode",
        "is not a mode's name",
    );
    if let Some(template) = &spec.submitter_pod_template {
        rules.refuse_if(
            cluster::first_container(template).is_none(),
            "submitterPodTemplate",
            "needs a container",
        );
    }
    let needs_shutdown = "needs shutdownAfterJobFinishes: true";
    rules.refuse_if(spec.suspend && !spec.can_be_suspended(), "suspend", needs_shutdown);
    let has_ttl = spec.ttl_seconds_after_finished > 0;
    rules.refuse_if(
        has_ttl && !spec.shutdown_after_job_finishes,
        "ttlSecondsAfterFinished",
        needs_shutdown,
    );

    check_cluster(&mut rules, metadata, spec);
    if let Some(strategy) = &spec.deletion_strategy {
        check_deletion(&mut rules.below("deletionStrategy"), spec, strategy);
    }
    found
}

fn check_metadata(rules: &mut Rules, metadata @ Meta { name, .. }: &Meta) {
    let too_long = format_args!("has {} characters, and may have {MAX_NAME}", name.len());
    rules.refuse_if(name.len() > MAX_NAME, "name", too_long);
    let form = "must be lower-case letters and digits, with dashes or single dots between them";
    rules.refuse_if(name.len() <= MAX_NAME && !text::is_dns_subdomain(name), "name", form);

    let mut rules = rules.below("annotations");
    let is_wrong = |key, is_right: fn(&str) -> bool| metadata.annotation(key).is_some_and(|value| !is_right(value));
    rules.refuse_if(
        is_wrong(keys::SAVE_LOGS, |it| it.parse::<bool>().is_ok()),
        keys::SAVE_LOGS,
        "must be true or false",
    );
    let has_wrong_seconds = is_wrong(keys::FAIL_FAST_SECONDS, |it| it.parse::<NonZeroU32>().is_ok());
    rules.refuse_if(
        has_wrong_seconds,
        keys::FAIL_FAST_SECONDS,
        "must be a positive number of seconds",
    );
}

/// Ray does not check ids, and cannot find a job again whose id needs escaping in a URL or a file name.
pub fn job_id(id: &str) -> Result<(), Violation> {
    let cause = match id.chars().find(|c| "/?#%{}".contains(*c) || c.is_control()) {
        Some(bad) => format!("holds {bad:?}, and Ray cannot route such an id"),
        None if id.len() > MAX_JOB_ID => format!("has {} bytes, and may have {MAX_JOB_ID}", id.len()),
        None if matches!(id, "." | "..") => "is a relative path, and Ray cannot route such an id".to_owned(),
        None => return Ok(()),
    };
    Err(Violation::new("spec.jobId", cause))
}

fn check_cluster(rules: &mut Rules, metadata: &Meta, spec: &RayJobSpec) {
    if spec.cluster_selector.is_empty() {
        rules.refuse_if(
            spec.ray_cluster_spec.is_none(),
            "rayClusterSpec",
            "is needed, unless clusterSelector is set",
        );
    } else {
        let named = spec.selected_cluster().is_some_and(text::is_dns_subdomain);
        rules.refuse_if(
            !named,
            "clusterSelector",
            format_args!("needs a cluster's name under {}", keys::CLUSTER),
        );
    }
    if let Some(cluster) = &spec.ray_cluster_spec {
        check_own_cluster(&mut rules.below("rayClusterSpec"), metadata, cluster, "RayJob");
    }
}

/// The cluster in the spec of a resource of that kind.
pub(super) fn check_own_cluster(rules: &mut Rules, owner: &Meta, cluster: &cluster::RayClusterSpec, kind: &str) {
    let name = format!("{}-xxxxx", text::as_dns_1035_label(&owner.name, MAX_CLUSTER_PREFIX));
    super::cluster::check_spec(rules, &name, owner, cluster);
    let uses_k8s_tokens = cluster
        .auth_options
        .as_ref()
        .is_some_and(|auth| auth.enable_k8s_token_auth == Some(true));
    rules.refuse_if(
        uses_k8s_tokens,
        "authOptions.enableK8sTokenAuth",
        format_args!("cannot be used in a {kind}"),
    );
    let upgrades = cluster
        .upgrade_strategy
        .as_ref()
        .is_some_and(|strategy| strategy.r#type.is_some());
    let never_updated = format_args!("cannot be used in a {kind}, whose cluster is never updated");
    rules.refuse_if(upgrades, "upgradeStrategy", never_updated);
}

fn check_deletion(rules: &mut Rules, spec: &RayJobSpec, strategy: &DeletionStrategy) {
    let pair = [("onSuccess", &strategy.on_success), ("onFailure", &strategy.on_failure)];
    if strategy.deletion_rules.is_empty() {
        for (field, choice) in pair {
            let policy = choice.as_ref().and_then(|choice| choice.policy);
            rules.refuse_if(policy.is_none(), field, "needs a policy, unless deletionRules is used");
            let contradicts = policy == Some(DeletionPolicy::DeleteNone) && spec.shutdown_after_job_finishes;
            rules.refuse_if(contradicts, field, "DeleteNone contradicts shutdownAfterJobFinishes");
            policy
                .into_iter()
                .for_each(|policy| check_policy(rules, spec, field, policy));
        }
        return;
    }
    for (field, choice) in pair {
        rules.refuse_if(choice.is_some(), field, "cannot be used with deletionRules");
    }
    rules.refuse_if(
        spec.shutdown_after_job_finishes,
        "deletionRules",
        "cannot be used with shutdownAfterJobFinishes",
    );
    for (index, rule) in strategy.deletion_rules.iter().enumerate() {
        let mut rules = rules.below(format_args!("deletionRules[{index}]"));
        check_policy(&mut rules, spec, "policy", rule.policy);
        check_rule(&mut rules, rule, &strategy.deletion_rules[..index]);
    }
}

fn check_policy(rules: &mut Rules, spec: &RayJobSpec, field: &str, policy: DeletionPolicy) {
    let touches_cluster = matches!(policy, DeletionPolicy::DeleteCluster | DeletionPolicy::DeleteWorkers);
    let selects = !spec.cluster_selector.is_empty();
    rules.refuse_if(
        touches_cluster && selects,
        field,
        format_args!("{policy:?} cannot be used with clusterSelector"),
    );
    let autoscales = spec
        .ray_cluster_spec
        .as_ref()
        .is_some_and(|cluster| cluster.is_autoscaling());
    let fights_autoscaler = policy == DeletionPolicy::DeleteWorkers && autoscales;
    rules.refuse_if(
        fights_autoscaler,
        field,
        "DeleteWorkers cannot be used with autoscaling",
    );
}

fn check_rule(rules: &mut Rules, rule: &DeletionRule, earlier: &[DeletionRule]) {
    let trigger = |rule: &DeletionRule| (rule.condition.job_status, rule.condition.job_deployment_status);
    let known = matches!(
        trigger(rule),
        (Some(JobStatus::Succeeded | JobStatus::Failed), None) | (None, Some(Phase::Failed))
    );
    let choices = "needs either a jobStatus of SUCCEEDED or FAILED, or a jobDeploymentStatus of Failed";
    rules.refuse_if(!known, "condition", choices);
    rules.refuse_if(
        rule.condition.ttl_seconds < 0,
        "condition.ttlSeconds",
        "must not be negative",
    );

    let mut peers = earlier.iter().filter(|peer| trigger(peer) == trigger(rule));
    let repeated = peers.clone().any(|peer| peer.policy == rule.policy);
    rules.refuse_if(
        repeated,
        "policy",
        format_args!("{:?} appears twice for this condition", rule.policy),
    );
    let out_of_order = peers.any(|peer| {
        let (weak, strong) = if peer.policy < rule.policy {
            (peer, rule)
        } else {
            (rule, peer)
        };
        (DeletionPolicy::DeleteWorkers..strong.policy).contains(&weak.policy)
            && weak.condition.ttl_seconds > strong.condition.ttl_seconds
    });
    let order = "must not fall from DeleteWorkers to DeleteCluster to DeleteSelf";
    rules.refuse_if(out_of_order, "condition.ttlSeconds", order);
}

//! The rules for a RayCluster, and for the cluster in another resource's spec.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};

use super::rules::{NEGATIVE, Rules};
use super::violation::Violation;
use crate::cluster::{AuthMode, AutoscalerVersion, GcsBackend, RayClusterSpec, WorkerGroupSpec, first_container};
use crate::object::{Meta, StringMap};
use crate::quantity::Amount;
use crate::{keys, text};

/// The longest name of a RayCluster. It leaves room for `-serve-svc` within the 63 characters of a Service's name.
const MAX_NAME: usize = 53;
/// The longest part of a cluster's name that comes from its owner's. It leaves room for a suffix within `MAX_NAME`.
pub const MAX_CLUSTER_PREFIX: usize = 47;
/// Five times the 2,000 nodes that Ray is tested at. A larger number is a slip, and would flood the API server.
pub const MAX_WORKERS: u64 = 10_000;

const UNSUPPORTED: &str = "is not supported by Rayprism";
const V2_VARIABLE: &str = "RAY_enable_autoscaler_v2";
const START_VARIABLE: &str = "KUBERAY_GEN_AUTOSCALER_START_CMD";
const FAULT_TOLERANCE: &str = "gcsFaultToleranceOptions";

/// Checks a RayCluster.
pub fn cluster(metadata: &Meta, spec: &RayClusterSpec) -> Vec<Violation> {
    let mut violations = Vec::new();
    Rules::new("metadata", &mut violations).check_name(&metadata.name, MAX_NAME);

    let mut rules = Rules::new("spec", &mut violations);
    check_spec(&mut rules, &metadata.name, metadata, spec);
    let is_of_job_or_service = matches!(metadata.label(keys::ORIGIN_KIND), Some("RayJob" | "RayService"));
    if is_of_job_or_service && has_upgrade_strategy(spec) {
        rules.reject(
            "upgradeStrategy",
            "cannot be used in a RayJob's or RayService's cluster",
        );
    }
    violations
}

/// Checks the cluster in the spec of `owner`, which is a resource of that `kind`. Such a cluster has a RayCluster's
/// rules, and may use neither Kubernetes' tokens nor an upgrade strategy.
pub(super) fn check_embedded_cluster(rules: &mut Rules, owner: &Meta, spec: &RayClusterSpec, kind: &str) {
    // The cluster has no name yet, so the `x`s stand in for the suffix that it will get.
    let name = format!("{}-xxxxx", text::as_dns_1035_label(&owner.name, MAX_CLUSTER_PREFIX));
    check_spec(rules, &name, owner, spec);
    if spec.uses_k8s_tokens() {
        rules.reject("authOptions.enableK8sTokenAuth", format!("cannot be used in a {kind}"));
    }
    if has_upgrade_strategy(spec) {
        let message = format!("cannot be used in a {kind}, whose cluster is never updated");
        rules.reject("upgradeStrategy", message);
    }
}

fn has_upgrade_strategy(spec: &RayClusterSpec) -> bool {
    matches!(&spec.upgrade_strategy, Some(strategy) if strategy.r#type.is_some())
}

/// Checks the rules that every cluster's spec must meet. `name` is the cluster's name, or a stand-in of the same
/// length. `metadata` is that of the cluster or of its owner, and only its annotations are read.
fn check_spec(rules: &mut Rules, name: &str, metadata: &Meta, spec: &RayClusterSpec) {
    if spec.network_policy.is_some() {
        rules.reject("networkPolicy", UNSUPPORTED);
    }
    if spec.tls_options.is_some() {
        rules.reject("tlsOptions", UNSUPPORTED);
    }
    if spec.history_server_options.is_some() {
        rules.reject("historyServerOptions", UNSUPPORTED);
    }
    check_head(&mut rules.below("headGroupSpec"), spec);
    check_workers(rules, name, spec);
    check_autoscaler(rules, spec);
    check_fault_tolerance(rules, metadata, spec);
    check_auth(&mut rules.below("authOptions"), spec);
}

fn check_head(rules: &mut Rules, spec: &RayClusterSpec) {
    let head = &spec.head_group_spec;
    check_template(rules, spec, &head.template);
    check_start_params(rules, &head.ray_start_params, &head.resources);
    check_labels(rules, &head.labels);
}

fn check_workers(rules: &mut Rules, cluster_name: &str, spec: &RayClusterSpec) {
    let mut names = BTreeSet::new();
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        let mut rules = rules.below(format_args!("workerGroupSpecs[{index}]"));
        if !names.insert(&group.group_name) {
            rules.reject("groupName", "is the name of an earlier group too");
        }
        check_template(&mut rules, spec, &group.template);
        check_start_params(&mut rules, &group.ray_start_params, &group.resources);
        check_labels(&mut rules, &group.labels);
        if !text::is_label_value(&group.group_name) {
            rules.reject("groupName", "is not a valid label value");
        }
        check_counts(&mut rules, group);
        check_group_autoscaling(&mut rules, spec, group);
        check_pod_names(&mut rules, cluster_name, group);
    }
    let workers = spec.desired_workers();
    if workers > MAX_WORKERS {
        let message = format!("asks for {workers} worker Pods, and one cluster may have {MAX_WORKERS}");
        rules.reject("workerGroupSpecs", message);
    }
}

/// Checks the Pod template of the head or of a worker group: that it has containers, that they are valid, and that its
/// restart policy suits the autoscaler.
fn check_template(rules: &mut Rules, spec: &RayClusterSpec, template: &PodTemplateSpec) {
    if first_container(template).is_none() {
        rules.reject("template.spec.containers", "needs a container for Ray");
    }
    let Some(pod) = &template.spec else { return };
    for (index, container) in pod.containers.iter().enumerate() {
        let mut rules = rules.below(format_args!("template.spec.containers[{index}]"));
        check_container(&mut rules, container);
    }
    let runs_v2 = spec.is_autoscaling() && spec.autoscaler_version() == Some(AutoscalerVersion::V2);
    let restarts = !matches!(pod.restart_policy.as_deref(), None | Some("" | "Never"));
    if runs_v2 && restarts {
        rules.reject(
            "template.spec.restartPolicy",
            "must be Never, or unset, with autoscaler v2",
        );
    }
}

fn check_container(rules: &mut Rules, container: &Container) {
    if container.name.is_empty() {
        rules.reject("name", "is missing");
    }
    let Some(resources) = &container.resources else { return };
    for (side, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, quantity) in quantities.iter().flatten() {
            let field = format_args!("resources.{side}.{name}");
            match quantity.0.parse::<Amount>() {
                Ok(amount) if amount.is_negative() => rules.reject(field, NEGATIVE),
                Ok(_) => {}
                Err(error) => rules.reject(field, error),
            }
        }
    }
}

/// Rejects the parameters that the operator makes from a group's own fields: `labels` always, and those for resources
/// if the group sets `resources`.
fn check_start_params(rules: &mut Rules, params: &StringMap, resources: &StringMap) {
    if params.contains_key("labels") {
        rules.reject("rayStartParams.labels", "belongs in the group's own labels field");
    }
    if resources.is_empty() {
        return;
    }
    for name in ["num-cpus", "num-gpus", "memory", "resources"] {
        if has_param(params, name) {
            let field = format!("rayStartParams.{name}");
            rules.reject(field, "cannot be used with the group's resources field");
        }
    }
}

fn has_param(params: &StringMap, name: &str) -> bool {
    params.get(name).is_some_and(|value| !value.is_empty())
}

fn check_labels(rules: &mut Rules, labels: &StringMap) {
    for (key, value) in labels {
        if !text::is_label(key, value) {
            rules.reject(format!("labels.{key}"), "is not a valid Kubernetes label");
        }
    }
}

fn check_counts(rules: &mut Rules, group: &WorkerGroupSpec) {
    if group.min_replicas < 0 {
        rules.reject("minReplicas", NEGATIVE);
    }
    if group.max_replicas < 0 {
        rules.reject("maxReplicas", NEGATIVE);
    }
    if group.num_of_hosts < 0 {
        rules.reject("numOfHosts", NEGATIVE);
    }
    if group.min_replicas > group.max_replicas {
        rules.reject("minReplicas", "is above maxReplicas");
    }
}

/// Checks that a group's `suspend`, `idleTimeoutSeconds` and `priority` suit the cluster's autoscaler.
fn check_group_autoscaling(rules: &mut Rules, spec: &RayClusterSpec, group: &WorkerGroupSpec) {
    if group.is_suspended() && spec.is_autoscaling() {
        rules.reject("suspend", "cannot be used with autoscaling");
    }
    let asks_for_v2 = spec.autoscaler_version() == Some(AutoscalerVersion::V2) || asks_for_v2_by_variable(spec);
    if let Some(seconds) = group.idle_timeout_seconds {
        if seconds < 0 {
            rules.reject("idleTimeoutSeconds", NEGATIVE);
        }
        if !asks_for_v2 {
            rules.reject("idleTimeoutSeconds", "needs autoscaler v2");
        }
    }
    let supports_priority = asks_for_v2 && spec.is_at_least((2, 56));
    if group.priority != 0 && !supports_priority {
        rules.reject("priority", "needs autoscaler v2 and rayVersion 2.56 or later");
    }
}

/// Rejects a group's name if it would make the names of the group's Pods invalid.
fn check_pod_names(rules: &mut Rules, cluster_name: &str, group: &WorkerGroupSpec) {
    // A group that has no Pods harms nothing, whatever its name.
    if group.desired_replicas() <= 0 {
        return;
    }
    // Other rules report these two names.
    if !text::is_dns_subdomain(cluster_name) || !text::is_label_value(&group.group_name) {
        return;
    }
    let pod_name = text::pod_prefix(&format!("{cluster_name}-{}", group.group_name), "worker") + "x";
    if !text::is_dns_subdomain(&pod_name) {
        let message = "becomes part of its Pods' names, so it may have only letters, digits, dashes, and dots \
            between letters or digits";
        rules.reject("groupName", message);
    }
}

fn asks_for_v2_by_variable(spec: &RayClusterSpec) -> bool {
    spec.head_env(V2_VARIABLE)
        .is_some_and(|variable| matches!(variable.value.as_deref(), Some("1" | "true")))
}

/// Checks `autoscalerOptions`, and that the head's variable for autoscaler v2 does not conflict with the spec's fields.
fn check_autoscaler(rules: &mut Rules, spec: &RayClusterSpec) {
    if asks_for_v2_by_variable(spec) && !spec.is_autoscaling() {
        let message = format!("must be true when the head sets {V2_VARIABLE}");
        rules.reject("enableInTreeAutoscaling", message);
    }
    let Some(options) = &spec.autoscaler_options else {
        return;
    };
    let mut rules = rules.below("autoscalerOptions");
    if spec.is_autoscaling() && options.version.is_some() && spec.head_env(V2_VARIABLE).is_some() {
        rules.reject("version", format!("cannot be used when the head sets {V2_VARIABLE}"));
    }
    if options.idle_timeout_seconds.is_some_and(i32::is_negative) {
        rules.reject("idleTimeoutSeconds", NEGATIVE);
    }
    if options.env.iter().any(|variable| variable.name == START_VARIABLE) {
        rules.reject("env", format!("{START_VARIABLE} is set by the operator"));
    }
}

/// Checks how Redis is set up: by `gcsFaultToleranceOptions`, or by annotations, parameters and variables, but not by
/// both. A Redis user can be given only in the options, and the `rocksdb` backend is refused.
fn check_fault_tolerance(rules: &mut Rules, metadata: &Meta, spec: &RayClusterSpec) {
    let head_params = &spec.head_group_spec.ray_start_params;
    let head_sets = |variable| spec.head_env(variable).is_some();
    if has_param(head_params, "redis-username") || head_sets("REDIS_USERNAME") {
        let message = format!("the Redis user belongs in {FAULT_TOLERANCE}.redisUsername");
        rules.reject("headGroupSpec", message);
    }
    if head_sets("RAY_REDIS_ADDRESS") && !spec.is_fault_tolerant(metadata) {
        rules.reject(FAULT_TOLERANCE, "is needed in place of the head's RAY_REDIS_ADDRESS");
    }

    let Some(options) = &spec.gcs_fault_tolerance_options else {
        return;
    };
    if options.backend == Some(GcsBackend::Rocksdb) {
        rules.below(FAULT_TOLERANCE).reject("backend", UNSUPPORTED);
    }
    if options.storage.is_some() {
        rules.below(FAULT_TOLERANCE).reject("storage", UNSUPPORTED);
    }
    for key in [keys::FT_ENABLED, keys::STORAGE_NAMESPACE] {
        if metadata.annotation(key).is_some_and(|value| !value.is_empty()) {
            rules.reject(FAULT_TOLERANCE, format!("cannot be used with the annotation {key}"));
        }
    }
    if has_param(head_params, "redis-password") {
        rules.reject(
            FAULT_TOLERANCE,
            "cannot be used with the head's redis-password parameter",
        );
    }
    for variable in ["REDIS_PASSWORD", "RAY_REDIS_ADDRESS"] {
        if head_sets(variable) {
            rules.reject(FAULT_TOLERANCE, format!("cannot be used when the head sets {variable}"));
        }
    }
}

fn check_auth(rules: &mut Rules, spec: &RayClusterSpec) {
    let Some(auth) = &spec.auth_options else { return };
    let asks_for_token = auth.mode == Some(AuthMode::Token);
    if asks_for_token && !spec.is_at_least((2, 52)) {
        rules.reject("mode", "token needs rayVersion 2.52 or later");
    }
    let secret = spec.token_secret_name();
    if secret.is_some_and(|name| !text::is_dns_subdomain(name)) {
        rules.reject("secretName", "is not a Secret's name");
    }
    if !spec.uses_k8s_tokens() {
        return;
    }
    if !asks_for_token || !spec.is_at_least((2, 55)) {
        rules.reject("enableK8sTokenAuth", "needs mode token and rayVersion 2.55 or later");
    }
    if secret.is_some() {
        rules.reject("enableK8sTokenAuth", "cannot be used with secretName");
    }
}

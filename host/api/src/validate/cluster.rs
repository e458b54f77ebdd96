//! The rules for a RayCluster.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{Rules, UNSUPPORTED, Violation};
use crate::cluster::{AuthMode, AutoscalerVersion, GcsBackend, RayClusterSpec, WorkerGroupSpec, first_container};
use crate::object::{Meta, StringMap};
use crate::quantity::Amount;
use crate::{keys, text};

/// Leaves room for `-serve-svc` within a Service name's 63.
const MAX_NAME: usize = 53;
/// Five times the 2,000 nodes that Ray is tested at. A larger number is a slip, and would flood the API server.
pub const MAX_WORKERS: u64 = 10_000;
const V2_VARIABLE: &str = "RAY_enable_autoscaler_v2";

pub fn cluster(metadata: &Meta, spec: &RayClusterSpec) -> Vec<Violation> {
    let mut found = Vec::new();
    Rules::new("metadata", &mut found).check_name(&metadata.name, MAX_NAME);
    let mut rules = Rules::new("spec", &mut found);
    check_spec(&mut rules, &metadata.name, metadata, spec);
    let upgrades = spec
        .upgrade_strategy
        .as_ref()
        .is_some_and(|strategy| strategy.r#type.is_some());
    let has_parent = matches!(metadata.label(keys::ORIGIN_KIND), Some("RayJob" | "RayService"));
    rules.refuse_if(
        upgrades && has_parent,
        "upgradeStrategy",
        "cannot be used in a RayJob's or RayService's cluster",
    );
    found
}

/// `name` is the cluster's, or one as long.
pub(super) fn check_spec(rules: &mut Rules, name: &str, metadata: &Meta, spec: &RayClusterSpec) {
    rules.refuse_if(spec.network_policy.is_some(), "networkPolicy", UNSUPPORTED);
    rules.refuse_if(spec.tls_options.is_some(), "tlsOptions", UNSUPPORTED);
    rules.refuse_if(
        spec.history_server_options.is_some(),
        "historyServerOptions",
        UNSUPPORTED,
    );

    let head = &spec.head_group_spec;
    let mut head_rules = rules.below("headGroupSpec");
    check_node(&mut head_rules, spec, &head.template, &head.ray_start_params);
    check_node_extras(&mut head_rules, &head.ray_start_params, &head.resources, &head.labels);

    let mut names = BTreeSet::new();
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        let mut rules = rules.below(format_args!("workerGroupSpecs[{index}]"));
        rules.refuse_if(
            !names.insert(&group.group_name),
            "groupName",
            "is the name of an earlier group too",
        );
        check_node(&mut rules, spec, &group.template, &group.ray_start_params);
        check_node_extras(&mut rules, &group.ray_start_params, &group.resources, &group.labels);
        check_group(&mut rules, spec, group);
        check_pod_names(&mut rules, name, group);
    }
    let workers = spec.desired_workers();
    let too_many = format_args!("asks for {workers} worker Pods, and one cluster may have {MAX_WORKERS}");
    rules.refuse_if(workers > MAX_WORKERS, "workerGroupSpecs", too_many);

    check_autoscaler(rules, spec);
    check_fault_tolerance(rules, metadata, spec);
    check_auth(rules, spec);
}

fn check_node(rules: &mut Rules, spec: &RayClusterSpec, template: &PodTemplateSpec, params: &StringMap) {
    rules.refuse_if(
        first_container(template).is_none(),
        "template.spec.containers",
        "needs a container for Ray",
    );
    for (index, container) in template.spec.iter().flat_map(|pod| &pod.containers).enumerate() {
        let field = format_args!("template.spec.containers[{index}]");
        rules.refuse_if(container.name.is_empty(), format_args!("{field}.name"), "is missing");
        let Some(resources) = &container.resources else {
            continue;
        };
        for (side, quantities) in [("requests", &resources.requests), ("limits", &resources.limits)] {
            for (name, quantity) in quantities.iter().flatten() {
                let field = format_args!("{field}.resources.{side}.{name}");
                match quantity.0.parse::<Amount>() {
                    Ok(amount) => rules.refuse_if(amount.is_negative(), field, "must not be negative"),
                    Err(error) => rules.refuse_if(true, field, error),
                }
            }
        }
    }
    let restarts = template.spec.as_ref().and_then(|pod| pod.restart_policy.as_deref());
    let has_v2 = spec.is_autoscaling() && spec.autoscaler_version() == Some(AutoscalerVersion::V2);
    let restarts = has_v2 && !matches!(restarts, None | Some("" | "Never"));
    rules.refuse_if(
        restarts,
        "template.spec.restartPolicy",
        "must be Never, or unset, with autoscaler v2",
    );
    rules.refuse_if(
        params.contains_key("labels"),
        "rayStartParams.labels",
        "belongs in the group's own labels field",
    );
}

fn check_node_extras(rules: &mut Rules, params: &StringMap, resources: &StringMap, labels: &StringMap) {
    for param in ["num-cpus", "num-gpus", "memory", "resources"] {
        let twice = !resources.is_empty() && params.get(param).is_some_and(|value| !value.is_empty());
        let field = format_args!("rayStartParams.{param}");
        rules.refuse_if(twice, field, "cannot be used with the group's resources field");
    }
    for (key, value) in labels {
        rules.refuse_if(
            !text::is_label(key, value),
            format_args!("labels.{key}"),
            "is not a valid Kubernetes label",
        );
    }
}

fn check_group(rules: &mut Rules, spec: &RayClusterSpec, group: &WorkerGroupSpec) {
    rules.refuse_if(
        !text::is_label_value(&group.group_name),
        "groupName",
        "is not a valid label value",
    );
    rules.refuse_if(group.min_replicas < 0, "minReplicas", "must not be negative");
    rules.refuse_if(group.max_replicas < 0, "maxReplicas", "must not be negative");
    rules.refuse_if(group.num_of_hosts < 0, "numOfHosts", "must not be negative");
    rules.refuse_if(
        group.min_replicas > group.max_replicas,
        "minReplicas",
        "is above maxReplicas",
    );
    rules.refuse_if(
        group.is_suspended() && spec.is_autoscaling(),
        "suspend",
        "cannot be used with autoscaling",
    );

    let v2 = spec.autoscaler_version() == Some(AutoscalerVersion::V2) || asks_for_v2_by_variable(spec);
    if let Some(seconds) = group.idle_timeout_seconds {
        rules.refuse_if(seconds < 0, "idleTimeoutSeconds", "must not be negative");
        rules.refuse_if(!v2, "idleTimeoutSeconds", "needs autoscaler v2");
    }
    let is_unsupported = group.priority != 0 && !(v2 && spec.is_at_least((2, 56)));
    rules.refuse_if(
        is_unsupported,
        "priority",
        "needs autoscaler v2 and rayVersion 2.56 or later",
    );
}

/// A group that has no Pods harms nothing, whatever its name.
fn check_pod_names(rules: &mut Rules, cluster: &str, group: &WorkerGroupSpec) {
    let pod = text::pod_prefix(&format!("{cluster}-{}", group.group_name), "worker") + "x";
    let is_at_fault = text::is_dns_subdomain(cluster) && text::is_label_value(&group.group_name);
    rules.refuse_if(
        is_at_fault && group.desired_replicas() > 0 && !text::is_dns_subdomain(&pod),
        "groupName",
        "becomes part of its Pods' names, so it may have only letters, digits, dashes, and dots between letters or digits",
    );
}

fn asks_for_v2_by_variable(spec: &RayClusterSpec) -> bool {
    spec.head_env(V2_VARIABLE)
        .is_some_and(|variable| matches!(variable.value.as_deref(), Some("1" | "true")))
}

fn check_autoscaler(rules: &mut Rules, spec: &RayClusterSpec) {
    let unused = asks_for_v2_by_variable(spec) && !spec.is_autoscaling();
    rules.refuse_if(
        unused,
        "enableInTreeAutoscaling",
        format_args!("must be true when the head sets {V2_VARIABLE}"),
    );
    let Some(options) = &spec.autoscaler_options else {
        return;
    };
    let mut rules = rules.below("autoscalerOptions");
    let twice = spec.is_autoscaling() && options.version.is_some() && spec.head_env(V2_VARIABLE).is_some();
    rules.refuse_if(
        twice,
        "version",
        format_args!("cannot be used when the head sets {V2_VARIABLE}"),
    );
    let negative = options.idle_timeout_seconds.is_some_and(|seconds| seconds < 0);
    rules.refuse_if(negative, "idleTimeoutSeconds", "must not be negative");
    let reserved = options
        .env
        .iter()
        .any(|variable| variable.name == "KUBERAY_GEN_AUTOSCALER_START_CMD");
    rules.refuse_if(
        reserved,
        "env",
        "KUBERAY_GEN_AUTOSCALER_START_CMD is set by the operator",
    );
}

fn check_fault_tolerance(rules: &mut Rules, metadata: &Meta, spec: &RayClusterSpec) {
    const OPTIONS: &str = "gcsFaultToleranceOptions";
    let head_param = |name| {
        spec.head_group_spec
            .ray_start_params
            .get(name)
            .is_some_and(|value| !value.is_empty())
    };
    let head_env = |name| spec.head_env(name).is_some();
    let names_user = head_param("redis-username") || head_env("REDIS_USERNAME");
    rules.refuse_if(
        names_user,
        "headGroupSpec",
        format_args!("the Redis user belongs in {OPTIONS}.redisUsername"),
    );
    let orphaned = head_env("RAY_REDIS_ADDRESS") && !spec.is_fault_tolerant(metadata);
    rules.refuse_if(orphaned, OPTIONS, "is needed in place of the head's RAY_REDIS_ADDRESS");

    let Some(options) = &spec.gcs_fault_tolerance_options else {
        return;
    };
    rules.refuse_if(
        options.backend == Some(GcsBackend::Rocksdb),
        format_args!("{OPTIONS}.backend"),
        UNSUPPORTED,
    );
    rules.refuse_if(
        options.storage.is_some(),
        format_args!("{OPTIONS}.storage"),
        UNSUPPORTED,
    );
    for key in [keys::FT_ENABLED, keys::STORAGE_NAMESPACE] {
        let annotated = metadata.annotation(key).is_some_and(|value| !value.is_empty());
        rules.refuse_if(
            annotated,
            OPTIONS,
            format_args!("cannot be used with the annotation {key}"),
        );
    }
    rules.refuse_if(
        head_param("redis-password"),
        OPTIONS,
        "cannot be used with the head's redis-password parameter",
    );
    for name in ["REDIS_PASSWORD", "RAY_REDIS_ADDRESS"] {
        rules.refuse_if(
            head_env(name),
            OPTIONS,
            format_args!("cannot be used when the head sets {name}"),
        );
    }
}

fn check_auth(rules: &mut Rules, spec: &RayClusterSpec) {
    let Some(auth) = &spec.auth_options else { return };
    let mut rules = rules.below("authOptions");
    let token = auth.mode == Some(AuthMode::Token);
    rules.refuse_if(
        token && !spec.is_at_least((2, 52)),
        "mode",
        "token needs rayVersion 2.52 or later",
    );
    let secret = auth.secret_name.as_deref().filter(|name| !name.is_empty());
    rules.refuse_if(
        secret.is_some_and(|name| !text::is_dns_subdomain(name)),
        "secretName",
        "is not a Secret's name",
    );
    if auth.enable_k8s_token_auth == Some(true) {
        let supported = token && spec.is_at_least((2, 55));
        rules.refuse_if(
            !supported,
            "enableK8sTokenAuth",
            "needs mode token and rayVersion 2.55 or later",
        );
        rules.refuse_if(secret.is_some(), "enableK8sTokenAuth", "cannot be used with secretName");
    }
}

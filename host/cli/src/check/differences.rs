//! Finds which of the deliberate differences from KubeRay affect a manifest. `docs/differences.md` lists them all.

use rayprism_api::job::DeletionPolicy;
use rayprism_api::service::ProxyOptions;
use rayprism_api::{RayClusterSpec, RayJobSpec, RayServiceSpec, keys};
use rayprism_core::cluster::AUTOSCALER_WILL_FAIL;
use rayprism_core::render::Rendering;
use rayprism_core::{AuthChoice, Config};

/// These characters matter only in the entrypoint, since a shell ignores them inside quotes.
const SHELL_OPERATORS: [char; 8] = ['&', ';', '#', '|', '<', '>', '\n', '*'];
/// A shell acts on these characters inside double quotes too.
const SHELL_SUBSTITUTIONS: [char; 2] = ['$', '`'];

/// Returns the differences in how the job runs and in its own cluster, and then the operator's warnings about it.
pub fn of_job(spec: &RayJobSpec, rendering: &Rendering, config: &Config) -> Vec<String> {
    let mut messages: Vec<String> = of_job_behaviour(spec, rendering)
        .into_iter()
        .map(String::from)
        .collect();
    if let Some(cluster) = &spec.ray_cluster_spec {
        messages.extend(of_cluster(cluster, config));
    }
    for warning in &rendering.warnings {
        // An autoscaler that would fail is in the section on what would not run as written.
        if warning.reason != AUTOSCALER_WILL_FAIL {
            messages.push(warning.message.clone());
        }
    }
    messages
}

pub fn of_service(spec: &RayServiceSpec, config: &Config) -> Vec<String> {
    let mut messages = Vec::new();
    if let Ok(Some(serve_config)) = spec.serve_config()
        && !ProxyOptions::of(&serve_config).workers_have_proxies()
    {
        messages.push("its workers have no proxy, so new ones get the plain readiness probe, and no requests".into());
    }
    messages.extend(of_cluster(&spec.ray_cluster_config, config));
    messages
}

/// Returns a message if a new cluster with this spec would get a token by default, and otherwise none.
pub fn of_cluster(spec: &RayClusterSpec, config: &Config) -> Vec<String> {
    let gets_default_token = AuthChoice::for_new_cluster(config, spec).is_some_and(AuthChoice::has_token);
    if !gets_default_token {
        return Vec::new();
    }
    let message = "it has no auth settings, so each new cluster asks for a token, while one that runs stays as it is. \
                   Reach it with `rayprism connect`, or opt out with authOptions.mode: disabled or \
                   --default-auth=disabled";
    vec![message.to_owned()]
}

/// Finds the differences in how a job is submitted and ended. They follow from the objects that its mode plans, and
/// not from the mode's name.
fn of_job_behaviour(spec: &RayJobSpec, rendering: &Rendering) -> Vec<&'static str> {
    let objects = &rendering.objects;
    let has_submitter_job = objects.iter().any(|object| object["kind"] == "Job");
    let has_sidecar = objects
        .iter()
        .any(|object| object["metadata"]["annotations"][keys::HEAD_RUNS_ONCE] == "true");
    let has_submitter = has_submitter_job || has_sidecar;
    let waits_for_user = !has_submitter && rendering.submission.is_none();
    let has_deadline = spec.active_deadline_seconds.is_some();
    let selects_cluster = spec.selected_cluster().is_some();
    let cluster_outlives_job = selects_cluster || !spec.shutdown_after_job_finishes;

    let mut messages = Vec::new();
    if has_submitter && has_shell_syntax(spec) {
        messages.push("its shell syntax reaches Ray unchanged, where KubeRay's submitter acts on it");
    }
    if has_deadline && cluster_outlives_job {
        messages.push("at its deadline the Ray job is stopped");
    }
    if has_submitter_job && head_has_settings_to_inherit(spec) {
        messages.push("its submitter inherits the head's pull secrets, pull policy and security context");
    }
    if has_sidecar {
        messages.push("its sidecar waits for the workers, and exits 0 however the job ends");
    }
    if waits_for_user && (spec.suspend || has_deadline) {
        messages.push("suspend and activeDeadlineSeconds take effect while it is Waiting");
    }
    if selects_cluster && deletes_itself(spec) {
        messages.push("DeleteSelf is carried out, although the job selects its cluster");
    }
    messages
}

/// Says whether the entrypoint, the runtime env or the metadata has a character that the shell of KubeRay's submitter
/// may act on.
fn has_shell_syntax(spec: &RayJobSpec) -> bool {
    spec.entrypoint.trim_end().contains(SHELL_OPERATORS)
        || spec.entrypoint.contains(SHELL_SUBSTITUTIONS)
        || spec.runtime_env_yaml.contains(SHELL_SUBSTITUTIONS)
        || spec.metadata.values().any(|value| value.contains(SHELL_SUBSTITUTIONS))
}

fn head_has_settings_to_inherit(spec: &RayJobSpec) -> bool {
    let Some(cluster) = &spec.ray_cluster_spec else {
        return false;
    };
    let Some(head) = &cluster.head_group_spec.template.spec else {
        return false;
    };
    let pod_has_some = head.image_pull_secrets.is_some() || head.security_context.is_some();
    let ray_container_has_some = head
        .containers
        .first()
        .is_some_and(|ray| ray.security_context.is_some() || ray.image_pull_policy.is_some());
    pod_has_some || ray_container_has_some
}

fn deletes_itself(spec: &RayJobSpec) -> bool {
    let Some(strategy) = &spec.deletion_strategy else {
        return false;
    };
    let by_outcome = [&strategy.on_success, &strategy.on_failure]
        .into_iter()
        .flatten()
        .any(|choice| choice.policy == Some(DeletionPolicy::DeleteSelf));
    let by_rule = strategy
        .deletion_rules
        .iter()
        .any(|rule| rule.policy == DeletionPolicy::DeleteSelf);
    by_outcome || by_rule
}

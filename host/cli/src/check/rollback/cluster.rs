//! Finds what would go wrong with a RayCluster under KubeRay.

use rayprism_api::condition::PROVISIONED;
use rayprism_api::{RayCluster, RayClusterSpec, keys};
use rayprism_core::{AuthChoice, World};

const UNKNOWN_TOKEN: &str =
    "KubeRay would not know that it has a token; set authOptions.mode: token, which needs rayVersion 2.52 or later";
const NO_DASHBOARD_PORT: &str = "none of its head's ports is named dashboard, so KubeRay could start no job on it";

/// Returns a message for each thing about an existing cluster that KubeRay would get wrong: its token, its dashboard's
/// port, or a head that must run only once.
pub fn check(cluster: &RayCluster, world: &dyn World) -> Vec<&'static str> {
    let metadata = &cluster.metadata;
    let spec: RayClusterSpec = cluster.spec.parse("spec").unwrap_or_default();
    let has_unknown_token = match AuthChoice::in_effect(metadata, &spec) {
        Some(operators_choice) => operators_choice.has_token(),
        None => has_token_without_mode(&spec),
    };
    let names_secret = spec
        .auth_options
        .as_ref()
        .is_some_and(|auth| auth.secret_name.is_some());

    let mut messages = Vec::new();
    if has_unknown_token {
        messages.push(UNKNOWN_TOKEN);
    }
    if AuthChoice::of(metadata) == Some(AuthChoice::TokenInOtherSecret) && !names_secret {
        messages
            .push("its token is not in the Secret of its own name; set authOptions.secretName to the one that it owns");
    }
    if lacks_dashboard_port(&spec) {
        messages.push(NO_DASHBOARD_PORT);
    }
    if metadata.flag(keys::HEAD_RUNS_ONCE) && !cluster.status.conditions.is_true(PROVISIONED) {
        messages
            .push("it has never been ready, so KubeRay would replace a lost head, whose sidecar would submit again");
    }
    if world.pods(metadata).iter().any(|pod| pod.is_unrecorded_head()) {
        messages.push("its head has a scheduling gate that only Rayprism removes; let it run for a moment more");
    }
    messages
}

/// Checks the spec of a cluster that does not exist yet.
pub fn check_spec(spec: &RayClusterSpec) -> Vec<&'static str> {
    let mut messages = Vec::new();
    if has_token_without_mode(spec) {
        messages.push(UNKNOWN_TOKEN);
    }
    if lacks_dashboard_port(spec) {
        messages.push(NO_DASHBOARD_PORT);
    }
    messages
}

/// Says whether Ray's version, or the head's own variables, give the cluster a token that `authOptions` do not mention.
fn has_token_without_mode(spec: &RayClusterSpec) -> bool {
    if spec.uses_token_auth() {
        return spec.auth_options.as_ref().is_none_or(|auth| auth.mode.is_none());
    }
    spec.head_env("RAY_AUTH_TOKEN").is_some() || spec.head_env("RAY_AUTH_TOKEN_PATH").is_some()
}

/// Says whether the head lists its ports, and has none named `dashboard` among them.
fn lacks_dashboard_port(spec: &RayClusterSpec) -> bool {
    let Some(head) = spec.head_container() else {
        return false;
    };
    let ports = head.ports.as_deref().unwrap_or_default();
    let has_dashboard = ports.iter().any(|port| port.name.as_deref() == Some("dashboard"));
    !ports.is_empty() && !has_dashboard
}

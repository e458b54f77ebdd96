//! Finds what would go wrong with a RayService under KubeRay.

use rayprism_api::condition::{READY, UPGRADE_IN_PROGRESS};
use rayprism_api::{RayService, RayServiceSpec, keys};
use rayprism_core::{Cause, CauseKind, World};

use super::cluster;

/// Returns a message for each thing about a service that KubeRay would get wrong. The cluster's spec is checked here
/// only while the service has no cluster.
pub fn check(service: &RayService, world: &dyn World) -> Vec<&'static str> {
    let clusters = world.clusters(&service.metadata);
    let has_annotation = |key| {
        clusters
            .iter()
            .any(|cluster| cluster.metadata.annotation(key).is_some())
    };

    let mut messages = Vec::new();
    if service.status.conditions.is_true(UPGRADE_IN_PROGRESS) {
        messages.push(
            "it is being upgraded, and KubeRay would replace its pending cluster, or roll back; let the upgrade end",
        );
    }
    if is_held_back(service) {
        messages.push("its spec is being held back, and KubeRay would write it into the running cluster; correct it");
    }
    if has_annotation(keys::TAKEN_BACK) {
        messages.push("its Serve config has been taken back, and KubeRay would deploy it again; correct it");
    }
    if has_annotation(keys::SERVE_PORTS) {
        messages.push("its Serve config chooses ports, which KubeRay ignores; declare the same ones on its containers");
    }
    if has_annotation(keys::NO_WORKER_PROXIES) {
        messages.push("its workers have no proxy, so those that KubeRay starts would never be ready");
    }
    // Once a cluster exists, it is reported itself.
    if clusters.is_empty() {
        let spec: RayServiceSpec = service.spec.parse("spec").unwrap_or_default();
        messages.extend(cluster::check_spec(&spec.ray_cluster_config));
    }
    messages
}

/// Says whether the operator keeps the service's present spec from taking effect.
fn is_held_back(service: &RayService) -> bool {
    let Some(ready) = service.status.conditions.get(READY) else {
        return false;
    };
    let kind = Cause::from_status(&ready.message).kind;
    kind == CauseKind::InvalidSpec || kind.is_held_by_policy()
}

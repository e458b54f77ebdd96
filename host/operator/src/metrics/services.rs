//! The gauges of each RayService, and of each of its applications.

use prometheus_client::registry::Registry;
use rayprism_api::condition::{APPLICATIONS_HEALTHY, READY, UPGRADE_IN_PROGRESS};
use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{Kind, RayServiceStatus};
use rayprism_core::{Cause, CauseKind};

use super::families::{Gauges, Labels, add, labels};
use crate::kube::cache::{Cache, Item};

/// Only the leader reports any service, so that each alert fires once.
pub(super) fn register(registry: &mut Registry, cache: &Cache, is_leader: bool) {
    let healthy: Gauges = add(
        registry,
        "service_applications_healthy",
        "Whether a RayService's condition ApplicationsHealthy is true",
    );
    let running: Gauges = add(
        registry,
        "service_application_running",
        "Whether an application of a RayService runs",
    );
    let held: Gauges = add(
        registry,
        "service_upgrade_held",
        "Something keeps a RayService's new cluster from taking over",
    );
    if !is_leader {
        return;
    }

    let services = cache.all(&Kind::RAY_SERVICE);
    for service in services.into_iter().filter_map(Item::try_as_service) {
        let status = &service.status;
        let series = |more: Labels| {
            let metadata = &service.metadata;
            [
                labels([("namespace", &metadata.namespace), ("name", &metadata.name)]),
                more,
            ]
            .concat()
        };
        if let Some(condition) = status.conditions.get(APPLICATIONS_HEALTHY) {
            let series = series(labels([("reason", &condition.reason)]));
            healthy.get_or_create(&series).set((condition.status == "True").into());
        }
        for (role, cluster) in clusters_by_role(status) {
            for (name, application) in &cluster.application_statuses {
                let more = labels([("application", name), ("role", role), ("status", &application.status)]);
                running
                    .get_or_create(&series(more))
                    .set(application.is_running().into());
            }
        }
        if let Some(kind) = cause_of_held_upgrade(status) {
            held.get_or_create(&series(labels([("cause", kind.name())]))).set(1);
        }
    }
}

fn clusters_by_role(status: &RayServiceStatus) -> [(&'static str, &ClusterServeStatus); 2] {
    [
        ("active", &status.active_service_status),
        ("pending", &status.pending_service_status),
    ]
}

fn cause_of_held_upgrade(status: &RayServiceStatus) -> Option<CauseKind> {
    let kind = Cause::from_status(&status.conditions.get(READY)?.message).kind;
    (status.conditions.is_true(UPGRADE_IN_PROGRESS) && kind != CauseKind::Unknown).then_some(kind)
}

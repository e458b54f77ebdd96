//! Which cluster is active and which is pending, and when that changes.

use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{Kind, RayServiceStatus};

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Plan;
use super::{clusters, serve, traffic};
use crate::names::suffix;

pub(super) fn advance(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let RayServiceStatus {
        active_service_status: active,
        pending_service_status: pending,
        ..
    } = &seen.service.status;
    if seen.active.is_none() && !active.ray_cluster_name.is_empty() {
        out.actions
            .confirm_absent(Kind::RAY_CLUSTER.named(&seen.service.metadata.namespace, &active.ray_cluster_name));
        if plan.is_rollback(seen) {
            out.actions.warn(
                "RollbackImpossible",
                format!("RayCluster {} is gone", active.ray_cluster_name),
            );
        }
        return out.status.active_service_status = ClusterServeStatus::default();
    }
    let has_pending = !pending.ray_cluster_name.is_empty();
    match (plan, &seen.pending) {
        (Plan::Hold, _) => {}
        _ if traffic::reset_shares(seen, out) => {}
        (Plan::Promote, None) => clusters::create(seen, out, &pending.ray_cluster_name),
        (Plan::Promote, Some(pending)) => {
            let is_ready = can_take_over(seen, out, pending);
            if traffic::move_to_pending(seen, out, is_ready) && is_ready {
                out.status.active_service_status = std::mem::take(&mut out.status.pending_service_status);
            }
        }
        (Plan::KeepActive | Plan::StartAnew, _) if has_pending => {
            if traffic::move_to_active(seen, out) {
                out.status.pending_service_status = ClusterServeStatus::default();
            }
        }
        (Plan::KeepActive, _) => {}
        (Plan::StartAnew, _) => {
            // The status write changes the version, so no name comes round again.
            let service = &seen.service.metadata;
            let ray_cluster_name = format!(
                "{}-{}",
                service.name,
                suffix(&[&service.uid, &service.resource_version])
            );
            out.status.pending_service_status = ClusterServeStatus {
                ray_cluster_name,
                ..Default::default()
            };
        }
    }
}

fn can_take_over(seen: &Observed, out: &Outcome, pending: &Member) -> bool {
    let loses_endpoints = seen.active.as_ref().is_some_and(Member::can_take_requests) && !pending.can_take_requests();
    let lacks_service =
        seen.only(&Kind::HTTP_ROUTE).is_some() && seen.active.is_some() && pending.serve_service.is_none();
    serve::is_running(out, pending) && !loses_endpoints && !lacks_service && !pending.metadata().is_deleting()
}

//! Which cluster is active and which is pending, and when that changes.

use rayprism_api::service::ClusterServeStatus;
use rayprism_api::{Kind, Meta};

use super::configs::TakenBack;
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Plan;
use super::share::Shares;
use super::state::{names_active, names_pending};
use super::traffic::Shift;
use super::{clusters, retirement, serve, traffic};
use crate::names::suffix;

/// Takes the plan's next step, which mostly changes only `out.status`. Later reconciles act on what that status says.
///
/// Two repairs come before any step, and each takes a reconcile: forgetting an active cluster that has gone, which is
/// done even under `Plan::Hold`, and making the clusters' shares fit the strategy.
pub(super) fn advance(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let stored = &seen.service.status;
    if names_active(stored) && seen.active.is_none() {
        forget_active(seen, out, plan);
        return;
    }
    if plan == Plan::Hold {
        return;
    }
    if traffic::align_shares(seen, out) == Shift::UnderWay {
        return;
    }

    if plan == Plan::Promote {
        promote_pending(seen, out);
    } else if names_pending(stored) {
        drop_pending(seen, out);
    } else if plan == Plan::StartAnew {
        name_pending(seen, out, plan);
    }
}

/// Names the retired cluster that the spec describes as the pending one, or else a new cluster.
fn name_pending(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let retired = retirement::wanted_back(seen, plan);
    let ray_cluster_name = match retired {
        Some(retired) => retired.name().to_owned(),
        None => new_cluster_name(&seen.service.metadata),
    };
    out.status.pending_service_status = ClusterServeStatus {
        ray_cluster_name,
        ..ClusterServeStatus::default()
    };
    // A retired cluster is sent its config in the very next reconcile, and with no share it would start every replica.
    if retired.is_some() && seen.active.is_some() && seen.incremental().is_some() {
        Shares::BEFORE_UPGRADE.save(&mut out.status);
    }
}

/// Removes the active cluster from the status, on condition that a live read confirms that it has gone. Warns if a
/// rollback was to return to it.
fn forget_active(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let name = &seen.service.status.active_service_status.ray_cluster_name;
    let cluster = Kind::RAY_CLUSTER.named(&seen.service.metadata.namespace, name);
    out.actions.confirm_absent(cluster);
    if plan.is_rollback(seen) {
        out.actions
            .warn("RollbackImpossible", format!("RayCluster {name} is gone"));
    }
    out.status.active_service_status = ClusterServeStatus::default();
}

/// Takes one step towards making the pending cluster the active one: creates it, waits until it can take over, moves
/// some requests there, or, once it has them all, names it as active in the status.
fn promote_pending(seen: &Observed, out: &mut Outcome) {
    let Some(pending) = &seen.pending else {
        clusters::create(seen, out, &seen.service.status.pending_service_status.ray_cluster_name);
        return;
    };
    if !can_take_over(seen, out, pending) {
        traffic::prepare_pending(seen, out);
        return;
    }
    if traffic::move_to_pending(seen, out) == Shift::Done {
        out.status.active_service_status = std::mem::take(&mut out.status.pending_service_status);
    }
}

/// Takes one step of moving requests back to the active cluster. Once no step is left, this removes the pending cluster
/// from the status, and `retirement::advance` deletes it later.
fn drop_pending(seen: &Observed, out: &mut Outcome) {
    if traffic::move_to_active(seen, out) == Shift::Done {
        out.status.pending_service_status = ClusterServeStatus::default();
    }
}

/// Derives a name from the service's UID and resource version. The status write that saves the name changes that
/// version, so the next cluster gets another.
fn new_cluster_name(service: &Meta) -> String {
    let suffix = suffix(&[&service.uid, &service.resource_version]);
    format!("{}-{suffix}", service.name)
}

/// Returns whether requests may move to the pending cluster, which must stay, and have shown that it can serve.
///
/// To replace an active cluster, it also needs a Pod that takes requests if the active one has such a Pod, and a
/// Service of its own if there is a route.
fn can_take_over(seen: &Observed, out: &Outcome, pending: &Member) -> bool {
    if pending.is_deleting() || !serve::is_proven(seen, out, pending) {
        return false;
    }
    // `clusters::update` first removes both annotations. Either would let the cluster go too soon once it is retired.
    if pending.is_unused() || pending.deadline().is_some() {
        return false;
    }
    let Some(active) = &seen.active else { return true };
    // A returning cluster on which the spec's config has failed runs one that nobody has asked for.
    if TakenBack::of(seen, pending).is_some() && Shares::of(&out.status).pending.traffic == 0 {
        return false;
    }
    let would_lose_endpoints = active.can_take_requests() && !pending.can_take_requests();
    let lacks_backend = seen.route().is_some() && pending.serve_service.is_none();
    !would_lose_endpoints && !lacks_backend
}

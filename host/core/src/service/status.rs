//! A service's conditions, and what its status says of each cluster.

use rayprism_api::condition::{READY, ROLLBACK_IN_PROGRESS, UPGRADE_IN_PROGRESS, whole_seconds};
use rayprism_api::service::{ClusterServeStatus, initializing_timeout};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{RayClusterStatus, RayServiceStatus};

use super::member::Member;
use super::observe::{Observed, TIMED_OUT, VALIDATION_FAILED};
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::serve;
use crate::actions::Change;
use crate::cause::{Cause, CauseKind};
use crate::policy::Hold;
use crate::time::after;

const INITIALIZING: &str = "Initializing";
const NO_ENDPOINTS: &str = "ZeroServeEndpoints";

pub(super) fn derive(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let RayServiceStatus {
        active_service_status: active,
        pending_service_status: pending,
        ..
    } = &mut out.status;
    [&mut *active, &mut *pending]
        .into_iter()
        .for_each(|status| describe_cluster(seen, status));
    let (has_active, has_pending) = (
        !active.ray_cluster_name.is_empty(),
        !pending.ray_cluster_name.is_empty(),
    );
    let endpoints = if has_active { seen.endpoints } else { 0 };
    out.status.num_serve_endpoints = i32::try_from(endpoints).unwrap_or(i32::MAX);
    if matches!(out.spec_error, Some(SpecError::HeldByPolicy(Hold::Loading(_))))
        && seen.service.status.conditions.get(READY).is_some()
    {
        // It is over in a moment, and only its cause would be news.
        return out.status = seen.service.status.clone();
    }

    let cause = cause(seen, out, plan, endpoints > 0).unwrap_or_default();
    let cause = cause.kind.because(keep_start(&cause.message, MESSAGE_BYTES));
    let earlier = seen
        .service
        .status
        .conditions
        .get(READY)
        .map(|ready| (ready.status == "True", &*ready.reason));
    let has_served = match earlier {
        Some((true, _) | (_, NO_ENDPOINTS)) => true,
        Some((false, VALIDATION_FAILED)) => has_active,
        Some(_) => false,
        // KubeRay 1.2's CRD keeps no conditions, and a cluster that has served must not be timed out after a restart.
        None => !seen.service.status.active_service_status.ray_cluster_name.is_empty(),
    };
    let (reason, usual) = match &out.spec_error {
        Some(SpecError::Invalid(_)) => (VALIDATION_FAILED, ""),
        _ if endpoints > 0 => ("NonZeroServeEndpoints", "Requests are served."),
        _ if has_served => (NO_ENDPOINTS, "No Pod takes requests."),
        Some(error) if error.refusal().is_some() => (VALIDATION_FAILED, ""),
        _ => (INITIALIZING, "Waiting for a cluster whose applications run."),
    };
    let is_ready = reason == "NonZeroServeEndpoints";
    let conditions = &mut out.status.conditions;
    if earlier.is_some_and(|(_, earlier)| earlier != reason) && reason == INITIALIZING {
        // The time that it may take counts from now.
        conditions.remove(READY);
    }
    let with_cause = |usual: &str| format!("{usual} {cause}").trim().to_owned();
    conditions.set(
        READY,
        is_ready,
        reason,
        &cause.kind.because(with_cause(usual)).to_status(),
        seen.now,
    );
    out.status.service_status = if is_ready { "Running" } else { "" }.to_owned();

    let (upgrading, upgrade_reason, message) = match (has_active, has_pending) {
        (true, true) => (
            "True",
            "BothActivePendingClustersExist",
            with_cause("A new cluster is to take over."),
        ),
        (true, false) => ("False", "NoPendingCluster", "There is one cluster.".to_owned()),
        (false, _) if reason == NO_ENDPOINTS => ("Unknown", "NoActiveCluster", "No cluster is active.".to_owned()),
        (false, _) => ("False", INITIALIZING, "No cluster is active yet.".to_owned()),
    };
    conditions.set_status(UPGRADE_IN_PROGRESS, upgrading, upgrade_reason, &message, seen.now);
    if has_active && has_pending && plan.is_rollback(seen) {
        let message = "The spec has changed, so requests go back to the active cluster.";
        conditions.set(
            ROLLBACK_IN_PROGRESS,
            true,
            "DesiredClusterSpecChanged",
            message,
            seen.now,
        );
    } else if plan != Plan::Hold {
        conditions.remove(ROLLBACK_IN_PROGRESS);
    }
    if reason == INITIALIZING {
        time_out(seen, out, &cause);
    }
}

fn describe_cluster(seen: &Observed, status: &mut ClusterServeStatus) {
    let member = seen.members().find(|member| member.name() == status.ray_cluster_name);
    status.ray_cluster_status = member.map(|member| member.resource.status.clone()).unwrap_or_default();
    match member.filter(|member| member.ready_head().is_some()).map(Member::serve) {
        Some(Some(serve)) => status.application_statuses.clone_from(&serve.applications),
        // What Ray last said stands until it answers again.
        Some(None) => {}
        None => status.application_statuses.clear(),
    }
}

/// Returns why the service is not as its spec says.
fn cause(seen: &Observed, out: &Outcome, plan: Plan, is_serving: bool) -> Option<Cause> {
    let held_back = |cause: &Cause| Some(cause.in_context("The spec is not acted on: "));
    match &out.spec_error {
        Some(SpecError::Invalid(cause)) => return Some(cause.clone()),
        Some(SpecError::BadServeConfig(cause)) => return held_back(cause),
        Some(SpecError::HeldByPolicy(hold)) if !hold.is_loading() => return held_back(hold.cause()),
        Some(SpecError::HeldByPolicy(_)) | None => {}
    }
    if out.cause.is_some() {
        return out.cause.clone();
    }
    let mut members = plan.target(seen).into_iter().chain(&seen.active);
    members.find_map(|member| {
        let cause = cluster_cause(seen, out, member, is_serving)?;
        Some(cause.in_context(format_args!("RayCluster {}: ", member.name())))
    })
}

fn cluster_cause(seen: &Observed, out: &Outcome, member: &Member, is_serving: bool) -> Option<Cause> {
    if member.spec().suspend == Some(true) {
        return Some(CauseKind::ServeNotReady.because("It is suspended, and has no Pods."));
    }
    if let Some(cause) = member.cause() {
        return Some(cause);
    }
    let is_pending = member.name() == seen.service.status.pending_service_status.ray_cluster_name;
    let is_awaited = is_pending || !is_serving;
    if is_awaited && serve::is_running(out, member) && !member.can_take_requests() {
        return Some(CauseKind::ServeNotReady.because("None of its Pods has a ready proxy."));
    }
    serve::cause(out, member, is_awaited)
}

fn time_out(seen: &Observed, out: &mut Outcome, cause: &Cause) {
    let Ok(Some(timeout)) = initializing_timeout(&seen.service.metadata) else {
        return;
    };
    let since = out
        .status
        .conditions
        .get(READY)
        .map_or(seen.now, |ready| ready.last_transition_time.0);
    if out.actions.elapsed_or_requeue(after(since, timeout)) {
        let remedy = "Suspend and resume it to try again.";
        let message = format!("It was not ready within {timeout:#}. {remedy} {cause}");
        out.actions.warn("RayServiceInitializingTimeout", message.trim_end());
        out.status = RayServiceStatus {
            conditions: out.status.conditions.clone(),
            ..RayServiceStatus::default()
        };
        out.status.conditions.set(
            READY,
            false,
            TIMED_OUT,
            &cause.kind.because(message.trim_end()).to_status(),
            seen.now,
        );
        out.status.conditions.set(
            UPGRADE_IN_PROGRESS,
            false,
            INITIALIZING,
            "No cluster is active.",
            seen.now,
        );
    }
}

/// The copies of the clusters' statuses change all the time, and alone are no reason to write.
pub(super) fn finish(seen: &Observed, mut status: RayServiceStatus) -> (RayServiceStatus, Change) {
    let (old, generation) = (&seen.service.status, seen.service.metadata.generation);
    status.observed_generation = generation;
    status
        .conditions
        .0
        .iter_mut()
        .for_each(|condition| condition.observed_generation = Some(generation));
    let essence = |status: &RayServiceStatus| {
        let mut status = RayServiceStatus {
            last_update_time: None,
            ..status.clone()
        };
        status.active_service_status.ray_cluster_status = RayClusterStatus::default();
        status.pending_service_status.ray_cluster_status = RayClusterStatus::default();
        status
    };
    let change = if essence(&status) == essence(old) {
        Change::None
    } else {
        Change::Major
    };
    (
        RayServiceStatus {
            last_update_time: Some(whole_seconds(seen.now)),
            ..status
        },
        change,
    )
}

//! A service's conditions, and what its status says of each cluster.

use rayprism_api::condition::{APPLICATIONS_HEALTHY, READY, ROLLBACK_IN_PROGRESS, UPGRADE_IN_PROGRESS, whole_seconds};
use rayprism_api::service::{ClusterServeStatus, initializing_timeout};
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{RayClusterStatus, RayServiceStatus};

use super::observe::Observed;
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::state::{has_ready_reason, names_active, names_pending, ready_reason};
use super::{applications, causes, health};
use crate::actions::Change;
use crate::cause::Cause;
use crate::policy::Hold;
use crate::time::after;

/// What the condition `Ready` says of a service that is meant to run.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    /// The service has yet to serve, and may time out.
    Initializing,
    Serving,
    /// The service has served, and no Pod takes requests at present.
    NoEndpoints,
    ValidationFailed,
}

impl Readiness {
    /// Judges the service by its endpoints and its past. A spec that breaks the host's rules fails validation even
    /// while requests are served. A denial or a bad setting does so only if the service has never served.
    fn of(seen: &Observed, out: &Outcome) -> Self {
        match &out.spec_error {
            Some(SpecError::Invalid(_)) => Self::ValidationFailed,
            _ if out.status.num_serve_endpoints > 0 => Self::Serving,
            _ if has_served(seen, out) => Self::NoEndpoints,
            Some(error) if error.rejection().is_some() => Self::ValidationFailed,
            _ => Self::Initializing,
        }
    }

    fn reason(self) -> &'static str {
        match self {
            Self::Initializing => ready_reason::INITIALIZING,
            Self::Serving => ready_reason::SERVING,
            Self::NoEndpoints => ready_reason::NO_ENDPOINTS,
            Self::ValidationFailed => ready_reason::VALIDATION_FAILED,
        }
    }

    /// Returns the start of the condition's message, which any cause follows.
    fn summary(self) -> &'static str {
        match self {
            Self::Initializing => "Waiting for a cluster whose applications run.",
            Self::Serving => "Its Pods take requests.",
            Self::NoEndpoints => "No Pod takes requests.",
            Self::ValidationFailed => "",
        }
    }
}

/// Completes the status of a running service, once the rollout has said which cluster is active and which is pending.
///
/// It also gives up on a service that has been initializing for too long. While policies load, it puts the stored
/// status back instead, if that has the condition `Ready`.
pub(super) fn derive(seen: &Observed, out: &mut Outcome, plan: Plan) {
    let is_policy_loading = matches!(out.spec_error, Some(SpecError::HeldByPolicy(Hold::Loading(_))));
    if is_policy_loading && seen.service.status.conditions.get(READY).is_some() {
        // Policies load in a moment, and that wait is not worth a change of status.
        out.status = seen.service.status.clone();
        return;
    }

    describe_cluster(seen, &mut out.status.active_service_status);
    describe_cluster(seen, &mut out.status.pending_service_status);
    let endpoints = if names_active(&out.status) { seen.endpoints } else { 0 };
    out.status.num_serve_endpoints = i32::try_from(endpoints).unwrap_or(i32::MAX);

    let cause = causes::of_service(seen, out, plan).unwrap_or_default();
    let cause = cause.kind.because(keep_start(&cause.message, MESSAGE_BYTES));
    let readiness = Readiness::of(seen, out);
    set_ready(seen, &mut out.status, readiness, &cause);
    let has_lost_endpoints = out.status.num_serve_endpoints == 0 && has_served(seen, out);
    health::set_condition(seen, out, has_lost_endpoints);
    set_upgrade_in_progress(seen, &mut out.status, plan, readiness, &cause);
    set_rollback_in_progress(seen, &mut out.status, plan);
    if readiness == Readiness::Initializing {
        enforce_timeout(seen, out, &cause);
    }
}

/// Copies the status and the applications of the cluster that `status` names into it, or clears both if there is no
/// such cluster.
fn describe_cluster(seen: &Observed, status: &mut ClusterServeStatus) {
    let Some(member) = seen.member(&status.ray_cluster_name) else {
        status.ray_cluster_status = RayClusterStatus::default();
        status.application_statuses.clear();
        return;
    };
    status.ray_cluster_status = member.resource.status.clone();
    // While the head is ready, what Ray last said stands until it answers again.
    if member.ready_head().is_none() {
        status.application_statuses.clear();
    } else if let Some(serve) = member.serve() {
        status.application_statuses = applications::bounded(&serve.applications);
    }
}

/// Returns whether the service has been ready since it was created or resumed, judging by the stored condition `Ready`.
/// Where that is missing or says `ValidationFailed`, having an active cluster counts as having served.
fn has_served(seen: &Observed, out: &Outcome) -> bool {
    let stored = &seen.service.status;
    let Some(ready) = stored.conditions.get(READY) else {
        // KubeRay 1.2's CRD keeps no conditions, and a cluster that has served must not be timed out after a restart.
        return names_active(stored);
    };
    if ready.status == "True" {
        return true;
    }
    match ready.reason.as_str() {
        ready_reason::NO_ENDPOINTS => true,
        ready_reason::VALIDATION_FAILED => names_active(&out.status),
        _ => false,
    }
}

/// Sets the condition `Ready`, and the field `serviceStatus` to match.
fn set_ready(seen: &Observed, status: &mut RayServiceStatus, readiness: Readiness, cause: &Cause) {
    let was_initializing = has_ready_reason(&seen.service.status, ready_reason::INITIALIZING);
    if readiness == Readiness::Initializing && !was_initializing {
        // The timeout counts from the condition's last transition, and a change of reason alone would not reset that.
        status.conditions.remove(READY);
    }
    let is_ready = readiness == Readiness::Serving;
    let message = cause.kind.because(with_cause(readiness.summary(), cause)).to_status();
    status
        .conditions
        .set(READY, is_ready, readiness.reason(), &message, seen.now);
    status.service_status = if is_ready { "Running".to_owned() } else { String::new() };
}

fn set_upgrade_in_progress(
    seen: &Observed,
    status: &mut RayServiceStatus,
    plan: Plan,
    readiness: Readiness,
    cause: &Cause,
) {
    let has_active = names_active(status);
    let has_pending = names_pending(status);
    let mut set = |value: &str, reason: &str, message: &str| {
        status
            .conditions
            .set_status(UPGRADE_IN_PROGRESS, value, reason, message, seen.now);
    };
    if has_active && has_pending {
        let message = with_cause("A new cluster is to take over.", cause);
        set("True", "BothActivePendingClustersExist", &message);
    } else if has_active && plan == Plan::StartAnew {
        // This lasts from dropping one pending cluster to naming the next. Whoever waits for the upgrade must go on
        // waiting.
        set("True", "DesiredClusterSpecChanged", "Another cluster is to take over.");
    } else if has_active {
        set("False", "NoPendingCluster", "There is one cluster.");
    } else if readiness == Readiness::NoEndpoints {
        set("Unknown", "NoActiveCluster", "No cluster is active.");
    } else {
        set("False", ready_reason::INITIALIZING, "No cluster is active yet.");
    }
}

/// Sets the condition during a rollback, and otherwise removes it. While the spec is held, it stays as it is.
fn set_rollback_in_progress(seen: &Observed, status: &mut RayServiceStatus, plan: Plan) {
    if names_active(status) && names_pending(status) && plan.is_rollback(seen) {
        let reason = "DesiredClusterSpecChanged";
        let message = "The spec has changed, so requests go back to the active cluster.";
        status
            .conditions
            .set(ROLLBACK_IN_PROGRESS, true, reason, message, seen.now);
    } else if plan != Plan::Hold {
        status.conditions.remove(ROLLBACK_IN_PROGRESS);
    }
}

fn with_cause(summary: &str, cause: &Cause) -> String {
    format!("{summary} {cause}").trim().to_owned()
}

/// Gives up on a service that has been initializing for longer than its annotation allows: warns, marks it as timed
/// out, and empties its status but for the conditions. Before that time, this asks for a reconcile then.
fn enforce_timeout(seen: &Observed, out: &mut Outcome, cause: &Cause) {
    let Ok(Some(timeout)) = initializing_timeout(&seen.service.metadata) else {
        return;
    };
    let since = match out.status.conditions.get(READY) {
        Some(ready) => ready.last_transition_time.0,
        None => seen.now,
    };
    if !out.actions.elapsed_or_requeue(after(since, timeout)) {
        return;
    }

    let summary = format!("It was not ready within {timeout:#}. Suspend and resume it to try again.");
    let message = with_cause(&summary, cause);
    out.actions.warn("RayServiceInitializingTimeout", &message);

    let mut conditions = std::mem::take(&mut out.status.conditions);
    let message = cause.kind.because(message).to_status();
    conditions.set(READY, false, ready_reason::TIMED_OUT, &message, seen.now);
    conditions.remove(APPLICATIONS_HEALTHY);
    let message = "No cluster is active.";
    conditions.set(
        UPGRADE_IN_PROGRESS,
        false,
        ready_reason::INITIALIZING,
        message,
        seen.now,
    );
    // The status names no cluster any more, so all of them are retired.
    out.status = RayServiceStatus {
        conditions,
        ..RayServiceStatus::default()
    };
}

/// Adds the generation and the time to a status, and says whether it is worth a write.
pub(super) fn finish(seen: &Observed, mut status: RayServiceStatus) -> (RayServiceStatus, Change) {
    let generation = seen.service.metadata.generation;
    status.observed_generation = generation;
    for condition in &mut status.conditions.0 {
        condition.observed_generation = Some(generation);
    }
    status.last_update_time = Some(whole_seconds(seen.now));

    let change = if without_volatile_fields(&status) == without_volatile_fields(&seen.service.status) {
        Change::None
    } else {
        Change::Major
    };
    (status, change)
}

/// Returns a copy without the update time and the clusters' own statuses. Those change all the time, and alone are no
/// reason to write.
fn without_volatile_fields(status: &RayServiceStatus) -> RayServiceStatus {
    let mut status = status.clone();
    status.last_update_time = None;
    status.active_service_status.ray_cluster_status = RayClusterStatus::default();
    status.pending_service_status.ray_cluster_status = RayClusterStatus::default();
    status
}

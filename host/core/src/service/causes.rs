//! Why a service is not as its spec says.

use super::member::Member;
use super::observe::Observed;
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::serve;
use crate::cause::{Cause, CauseKind};

/// Returns the first cause there is: in the spec, in a step of this decision, in the target, or in the active cluster.
pub(super) fn of_service(seen: &Observed, out: &Outcome, plan: Plan) -> Option<Cause> {
    if let Some(cause) = out.spec_error.as_ref().and_then(of_spec) {
        return Some(cause);
    }
    if let Some(cause) = &out.cause {
        return Some(cause.clone());
    }
    for member in plan.target(seen).into_iter().chain(&seen.active) {
        if let Some(cause) = of_cluster(seen, out, member) {
            return Some(cause.in_context(format_args!("RayCluster {}: ", member.name())));
        }
    }
    None
}

/// Returns the cause to show for a spec that is not acted on. Policies that are only loading give none.
fn of_spec(error: &SpecError) -> Option<Cause> {
    let context = "The spec is not acted on: ";
    match error {
        SpecError::Invalid(cause) => Some(cause.clone()),
        SpecError::BadServeConfig(cause) => Some(cause.in_context(context)),
        SpecError::HeldByPolicy(hold) if hold.is_loading() => None,
        SpecError::HeldByPolicy(hold) => Some(hold.cause().in_context(context)),
    }
}

/// Returns the first thing that is wrong with a cluster: a suspension, its own status, Serve, or an application. A lack
/// of proxies or a silent dashboard counts only if the cluster is pending, or the service has no endpoints.
fn of_cluster(seen: &Observed, out: &Outcome, member: &Member) -> Option<Cause> {
    if member.spec().suspend == Some(true) {
        return Some(CauseKind::ServeNotReady.because("It is suspended, and has no Pods."));
    }
    if let Some(cause) = member.cause() {
        return Some(cause);
    }

    let is_pending = member.name() == seen.service.status.pending_service_status.ray_cluster_name;
    let is_awaited = is_pending || out.status.num_serve_endpoints == 0;
    if is_awaited {
        if serve::is_running(out, member) && !member.can_take_requests() {
            return Some(CauseKind::ServeNotReady.because("None of its Pods has a ready proxy."));
        }
        // A silent dashboard does not matter to a cluster that serves, since requests do not pass through it.
        if let Some(cause) = serve::dashboard_cause(member) {
            return Some(cause);
        }
    }
    serve::applications_cause(out, member)
}

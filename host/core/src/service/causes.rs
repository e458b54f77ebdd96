//! Why a service is not as its spec says.

use rayprism_api::Pod;

use super::configs::TakenBack;
use super::member::Member;
use super::observe::Observed;
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::{applications, serve};
use crate::cause::{Cause, CauseKind};
use crate::time::seconds_after;

/// A worker that is younger than this is only starting.
const WORKER_START_SECONDS: i64 = 30;

/// Returns the first cause there is: in the spec, in a step of this decision, in the target, or in the active cluster.
///
/// It warns of a pending cluster that will not take over unless someone acts.
pub(super) fn of_service(seen: &Observed, out: &mut Outcome, plan: Plan) -> Option<Cause> {
    if let Some(cause) = out.spec_error.as_ref().and_then(of_spec) {
        return Some(cause);
    }
    if let Some(cause) = &out.cause {
        return Some(cause.clone());
    }
    for member in plan.target(seen).into_iter().chain(&seen.active) {
        let Some(cause) = of_cluster(seen, out, member) else {
            continue;
        };
        let cause = cause.in_context(format_args!("RayCluster {}: ", member.name()));
        match cause.kind {
            CauseKind::PromotionProbeFailed => out.actions.warn("FailedPromotionProbe", &cause.message),
            CauseKind::ServeDeployFailed if seen.active.is_some() && seen.is_pending(member) => {
                out.actions.warn("FailedToDeployOnNewCluster", &cause.message);
            }
            _ => {}
        }
        return Some(cause);
    }
    None
}

/// Returns the cause to show for a spec that is not acted on. Policies that are only loading give none.
fn of_spec(error: &SpecError) -> Option<Cause> {
    let context = "The spec is not acted on: ";
    match error {
        SpecError::Invalid(cause) => Some(cause.clone()),
        SpecError::BadSetting(cause) => Some(cause.in_context(context)),
        SpecError::HeldByPolicy(hold) if hold.is_loading() => None,
        SpecError::HeldByPolicy(hold) => Some(hold.cause().in_context(context)),
    }
}

/// Returns the first thing that is wrong with a cluster: a suspension, its own status, its config, or an application.
/// What only keeps it from taking requests counts if the cluster is pending, or the service has no endpoints.
fn of_cluster(seen: &Observed, out: &mut Outcome, member: &Member) -> Option<Cause> {
    if member.spec().suspend == Some(true) {
        return Some(CauseKind::ServeNotReady.because("It is suspended, and has no Pods."));
    }
    let cause = member
        .cause()
        .or_else(|| of_config(seen, out, member))
        .or_else(|| of_applications(out, member));
    // A silent dashboard does not matter to a cluster that serves, since requests do not pass through it.
    let is_awaited = seen.is_pending(member) || out.status.num_serve_endpoints == 0;
    if cause.is_some() || !is_awaited {
        return cause;
    }
    serve::dashboard_cause(member)
        .or_else(|| serve::probe_cause(out, member))
        .or_else(|| of_pods(seen, out, member))
}

/// Returns why a cluster does not run the spec's config: Ray has rejected that, or it has been taken back.
pub(super) fn of_config(seen: &Observed, out: &Outcome, member: &Member) -> Option<Cause> {
    match TakenBack::of(seen, member) {
        Some(record) => Some(record.cause()),
        None => serve::config_rejection(out, member),
    }
}

/// Returns what, by Serve's answer, keeps the cluster's applications from running, beyond the time that it takes.
fn of_applications(out: &Outcome, member: &Member) -> Option<Cause> {
    let applications = &member.serve()?.applications;
    if !applications.is_empty() {
        return applications
            .iter()
            .find_map(|(name, application)| applications::cause(name, application));
    }
    match &serve::task(out, member)?.config {
        None => Some(CauseKind::ServeNotReady.because("It has no Serve config.")),
        Some(config) if config.value()["applications"].get(0).is_none() => {
            Some(CauseKind::ServeNotReady.because("Its Serve config lists no application."))
        }
        Some(_) => None,
    }
}

/// Returns how the Pods keep a cluster from taking requests: none has a proxy for its running applications, or those do
/// not run yet and a worker is late. This asks for a reconcile for when a starting worker would be late.
fn of_pods(seen: &Observed, out: &mut Outcome, member: &Member) -> Option<Cause> {
    let is_unready_worker = |pod: &&Pod| pod.is_worker() && !pod.is_ready() && !pod.metadata.is_deleting();
    let unready: Vec<&Pod> = member
        .pods
        .iter()
        .map(AsRef::as_ref)
        .filter(is_unready_worker)
        .collect();
    let workers = unready.first().map(|first| {
        let name = &first.metadata.name;
        format!("{} worker(s) are not ready, such as Pod {name}.", unready.len())
    });

    if serve::is_running(out, member) {
        if member.can_take_requests() {
            return None;
        }
        let port = member.blueprint(seen.config).serve_port();
        let workers = workers.unwrap_or_default();
        let message = format!("None of its Pods has a ready proxy on port {port}. {workers}");
        return Some(CauseKind::ServeNotReady.because(message.trim_end()));
    }

    // Workers wait for the head, so they are not the cause until Serve answers.
    member.serve()?;
    let creation_times = unready
        .iter()
        .filter_map(|pod| pod.metadata.creation_timestamp.as_ref());
    let oldest = creation_times.map(|time| time.0).min()?;
    if !out
        .actions
        .elapsed_or_requeue(seconds_after(oldest, WORKER_START_SECONDS))
    {
        return None;
    }
    workers.map(|workers| CauseKind::ServeNotReady.because(format!("Its applications do not run yet, and {workers}")))
}

//! The next step for a SubmissionMode or a RayPolicy.

use super::canary::CanaryFailure;
use super::memory::{Memory, quiet_after};
use super::observe::{GuestResource, Observed};
use super::spec::{GuestSpec, LimitsFrom};
use super::status;
use super::step::{Load, Report, Restore, Step};

/// Returns the first step that is due. Once its outcome has been noted in `memory`, a later step follows.
pub fn decide<S: GuestSpec, G>(observed: &Observed<S>, memory: &Memory<S, G>) -> Step<S::Status> {
    if !memory.is_restored {
        return Step::Restore(restore(observed.resource));
    }
    if let Some(load) = due_load(observed, memory) {
        return Step::Load(load);
    }
    if let Some(failure) = canary_failure(observed, memory) {
        return Step::StopCanary(failure);
    }
    match &observed.stored_status {
        Some(stored) => Step::Report(report(observed, memory, stored)),
        None => Step::StartOver,
    }
}

/// Returns the step that loads the revisions which the status names. They get the spec's limits if the status says that
/// this spec has loaded, and otherwise the limits that the kind chooses.
fn restore<S: GuestSpec>(resource: &GuestResource<S>) -> Restore {
    let status = S::common_status(&resource.status);
    let limits = if resource.is_reported_ready() {
        LimitsFrom::Spec
    } else {
        S::LAST_GOOD_LIMITS
    };
    Restore {
        revision: status.revision,
        canary_revision: status.canary_revision,
        limits,
    }
}

/// Returns a load if the spec or one of its sources has changed, or if it is time to try again. A reconcile gets at
/// most one.
fn due_load<S: GuestSpec, G>(observed: &Observed<S>, memory: &Memory<S, G>) -> Option<Load> {
    // Each outcome is reported before the next try, or a source that keeps changing would hold the status back.
    if observed.has_tried_spec {
        return None;
    }
    let is_new_spec = memory.tried_generation != observed.resource.metadata.generation;
    let is_retry_due = memory.retry.is_some_and(|retry| retry.retry_at <= observed.now);
    let is_due = is_new_spec || observed.has_source_changed || is_retry_due;
    is_due.then(|| Load {
        is_new_spec,
        fallback: memory.awaited_revision.clone(),
    })
}

/// Returns why a canary that still takes attempts must stop, if it must. It is stopped only if there is a stable
/// revision to take its jobs.
fn canary_failure<S: GuestSpec, G>(observed: &Observed<S>, memory: &Memory<S, G>) -> Option<CanaryFailure> {
    let canary = memory.serving.canary.as_ref()?;
    if canary.is_stopped || memory.serving.main.is_none() {
        return None;
    }
    S::canary_failure(observed.usage.as_ref()?)
}

/// Returns the next status, whether it must be written, and when to reconcile again: to retry a load, or to observe the
/// usage once the quiet time is over.
fn report<S: GuestSpec, G>(observed: &Observed<S>, memory: &Memory<S, G>, stored: &S::Status) -> Report<S::Status> {
    // Operators for different namespaces may share a resource. Each builds on its own last report, and writes only
    // when that changes, or they would never stop overwriting each other.
    let earlier = memory.reported.as_ref().unwrap_or(stored);
    let status = status::next(observed, memory, earlier);
    let needs_write = status != *stored && status != *earlier;

    let quiet_until = if needs_write {
        quiet_after::<S>(observed.now)
    } else {
        memory.quiet_until
    };
    let usage_due_at = if observed.usage.is_none() { quiet_until } else { None };
    let retry_at = memory.retry.map(|retry| retry.retry_at);
    Report {
        status,
        needs_write,
        quiet_until,
        wake_at: [retry_at, usage_due_at].into_iter().flatten().min(),
    }
}

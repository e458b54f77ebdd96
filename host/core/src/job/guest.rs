//! Calling a job's guest: to validate the job as it stands, and for a plan. A guest that fails is called less often.

use std::sync::Arc;

use jiff::SignedDuration;
use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::guest::{Ending, Fault, Guest, ObservedObject, Plan, Ray, Snapshot};
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Reason, Violation, validate};

use super::attempt_result::AttemptResult;
use super::memory::Memory;
use super::modes::GuestFailure;
use super::observe::Observed;
use super::outcome::Outcome;
use super::planned::{Planned, withheld_for};
use super::{mode_extensions, objects, policies, snapshot};
use crate::admission::authored_tags;
use crate::backoff::Backoff;
use crate::cause::{Cause, CauseKind};
use crate::names::fingerprint;
use crate::ongoing_fault::OngoingFault;
use crate::policy::Hold;
use crate::remembered::Remembered;
use crate::time::{after, seconds_after};

/// How long a guest may keep failing before the host ends the attempt without it.
const FAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The soonest that a guest is called again at its own request.
const SHORTEST_SLEEP: SignedDuration = SignedDuration::from_millis(250);
/// A guest usually loads sooner than this, and saying that it is loading would cost two writes.
const QUIET_LOADING_SECONDS: u32 = 5;

/// Whether a new attempt may start.
pub(super) enum Admission {
    Admitted,
    /// The job breaks the host's rules or its mode's.
    Invalid(Vec<Violation>),
    HeldByPolicy(Hold),
}

/// The parts of a snapshot that depend on how far the attempt has got.
pub(super) struct Progress {
    pub objects: Vec<ObservedObject>,
    pub ray: Ray,
    /// This is set once the attempt is being taken down.
    pub ending: Option<Ending>,
}

/// Checks the attempt in `out.record` against the host's rules, then its mode's, and then its policies.
pub(super) fn admit(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Admission, Fault> {
    with_backoff(seen, out, guest, |out| {
        let violations = violations(seen, out, guest)?;
        if !violations.is_empty() {
            return Ok(Admission::Invalid(violations));
        }
        Ok(match policies::admit(seen, out, guest)? {
            Ok(()) => Admission::Admitted,
            Err(hold) => Admission::HeldByPolicy(hold),
        })
    })
}

/// Returns the guest's plan, checked and with the policies' mutations. The plan is marked as withheld if an edit has
/// made the job invalid, or if the policies hold its new work. While the guest backs off, returns its last fault.
pub(super) fn plan(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    progress: Progress,
) -> Result<Planned, Fault> {
    with_backoff(seen, out, guest, |out| {
        out.supervision.check_readable().map_err(Fault::Unavailable)?;
        let withheld = invalid_edit(seen, out, guest)?;
        let mut snapshot = snapshot::bare(seen, out, &seen.cluster, guest);
        snapshot.objects = progress.objects;
        snapshot.ray = progress.ray;
        snapshot.attempt.ending = progress.ending;

        let Memory {
            plan: last_plan,
            lookups,
            ..
        } = &mut out.memory;
        let call = |snapshot: &mut Snapshot| plan_or_reuse(last_plan, guest, snapshot);
        let plan = mode_extensions::plan_with_lookups(seen, guest, lookups, &mut snapshot, call)?;
        objects::check(seen, out, &plan)?;
        let mut planned = Planned {
            objects: objects::to_be_written(seen, out, &plan),
            entry: mode_extensions::entry_after(seen, out, &plan)?,
            plan,
            cluster: None,
            withheld,
        };
        if planned.withheld.is_none() {
            policies::enforce(seen, out, guest, &mut planned, &snapshot.ray)?;
        }
        Ok(planned)
    })
}

/// Runs `call`, unless this revision has failed too recently, in which case that fault is returned again. A new fault
/// is remembered, with a longer delay and a reconcile at its end. A success forgets the fault.
fn with_backoff<T>(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    call: impl FnOnce(&mut Outcome) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let earlier = out
        .memory
        .fault
        .take()
        .filter(|earlier| earlier.revision == guest.revision());
    if let Some(ongoing) = &earlier
        && ongoing.is_backing_off(&mut out.actions)
    {
        out.memory.fault = Some(ongoing.clone());
        return Err(ongoing.fault.clone());
    }
    let result = call(out);
    if let Err(fault) = &result {
        let ongoing = OngoingFault::after(earlier, fault, guest.revision(), seen.now, &mut out.actions);
        out.memory.fault = Some(ongoing);
    }
    result
}

/// Returns the violations of the host's rules, or else of the mode's. The guest is asked again only after an edit.
fn violations(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Vec<Violation>, Fault> {
    if !seen.checked.violations.is_empty() {
        return Ok(seen.checked.violations.clone());
    }
    let inputs_hash = fingerprint(&(guest.revision(), &seen.job.spec, authored_tags(&seen.job.metadata)));
    if let Some(known) = out.memory.validation.get(inputs_hash) {
        return Ok(known.clone());
    }
    let violations = guest.validate(&Json::of(seen.job))?;
    out.memory.validation.remember(inputs_hash, violations.clone());
    Ok(violations)
}

/// Returns why new work is withheld, if the job as it stands now breaks the host's rules or its mode's. Warns too,
/// while the attempt is under way.
fn invalid_edit(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Option<Cause>, Fault> {
    let violations = violations(seen, out, guest)?;
    if violations.is_empty() {
        return Ok(None);
    }
    let cause = withheld_for(&CauseKind::InvalidEdit.because(validate::describe(&violations)));
    if out.status.phase.is_active() {
        out.actions.warn("InvalidRayJobSpec", &cause.message);
    }
    Ok(Some(cause))
}

/// Calls the guest for a plan. The last plan is reused instead if it had no object and no request, only the time has
/// changed in the snapshot, and its `wake-at` has not come.
fn plan_or_reuse(
    last: &mut Remembered<Arc<Plan>>,
    guest: &dyn Guest,
    snapshot: &mut Snapshot,
) -> Result<Arc<Plan>, Fault> {
    let inputs_hash = snapshot::fingerprint_without_time(guest, snapshot);
    if let Some(known) = last.get(inputs_hash)
        && known.wake_at.is_none_or(|time| snapshot.now < time)
    {
        return Ok(known.clone());
    }
    last.forget();
    let plan = Arc::new(guest.reconcile(snapshot)?);
    // Objects and requests can be large, and carrying them out changes the snapshot anyway.
    if plan.objects.is_empty() && plan.submit.is_none() {
        last.remember(inputs_hash, plan.clone());
    }
    Ok(plan)
}

/// Carries out a plan's state, calls, outputs, wake-up, events and objects.
///
/// The error is that of the first write that has failed.
pub(super) fn apply(seen: &Observed, out: &mut Outcome, planned: &Planned) -> Result<(), Cause> {
    let plan = &planned.plan;
    out.record.state.clone_from(&plan.state);
    mode_extensions::save(out, planned.entry.as_ref());
    if let Some(time) = plan.wake_at {
        out.actions.wake_by(time.max(after(seen.now, SHORTEST_SLEEP)));
    }
    for event in &plan.events {
        out.actions.report_once(event.clone());
    }
    objects::apply(seen, out, planned)
}

/// Forgets any fault of the guest's, and sets the condition `ModeHealthy` to true.
pub(super) fn report_health(out: &mut Outcome) {
    out.memory.fault = None;
    out.status.set_mode_healthy();
}

/// Does the same for a job that waits to start, which gets the condition only once its mode has failed.
pub(super) fn report_recovery(out: &mut Outcome) {
    out.memory.fault = None;
    if out.status.conditions.get(MODE_HEALTHY).is_some() {
        out.status.set_mode_healthy();
    }
}

/// Sets the condition `ModeHealthy` to false, and warns. Returns what both say.
pub(super) fn report_failure(out: &mut Outcome, failure: &GuestFailure, mode: &str) -> Cause {
    let message = format!("Mode {}: {}", keep_start(mode, 63), failure.fault);
    out.status.set_mode_unhealthy(&failure.fault, &message);
    out.actions.warn(failure.fault.reason(), &message);
    failure.kind.because(message)
}

/// Reports the failure, and makes it the job's message. Once the guest has failed for `FAULT_TIMEOUT`, returns a result
/// which says that nothing was submitted. It is for the caller to check whether that is so.
pub(super) fn wait_out_failure(
    seen: &Observed,
    out: &mut Outcome,
    failure: &GuestFailure,
    mode: &str,
) -> Option<AttemptResult> {
    let cause = report_failure(out, failure, mode);
    out.status.set_cause(&cause);

    // The condition outlasts a restart, and the memory serves on a CRD that prunes conditions.
    let condition = out.status.conditions.get(MODE_HEALTHY);
    let stored_since = condition.map_or(seen.now, |condition| condition.last_transition_time.0);
    let ongoing = out.memory.fault.get_or_insert_with(|| OngoingFault {
        fault: failure.fault.clone(),
        revision: String::new(),
        since: seen.now,
        backoff: Backoff::default(),
    });
    if !out
        .actions
        .elapsed_or_requeue(after(ongoing.since.min(stored_since), FAULT_TIMEOUT))
    {
        return None;
    }
    let cause = cause.in_context(format_args!(
        "Nothing was submitted in {} minutes. ",
        FAULT_TIMEOUT.as_mins()
    ));
    Some(AttemptResult::failure(Reason::SubmissionFailed, cause).without_retry())
}

/// Returns whether a mode or a policy has been loading for long enough to say so. The first call starts the clock, and
/// until the time is up each call asks for a reconcile then.
pub(super) fn is_loading_slow(seen: &Observed, out: &mut Outcome) -> bool {
    let since = *out.memory.loading_since.get_or_insert(seen.now);
    out.actions
        .elapsed_or_requeue(seconds_after(since, QUIET_LOADING_SECONDS))
}

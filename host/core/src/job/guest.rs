//! Calling a guest: validation of the job as it stands now, its plan, and backing off when it fails.

use std::sync::Arc;

use jiff::SignedDuration;
use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::guest::{Ending, Fault, Guest, ObservedObject, Plan, Ray, Snapshot};
use rayprism_api::text::keep_start;
use rayprism_api::{Json, Reason, Violation, validate};

use super::memory::OngoingFault;
use super::planned::{Planned, WITHHELD};
use super::{Observed, Outcome, Verdict, objects, policies, snapshot};
use crate::Backoff;
use crate::decision::{after, seconds_after};
use crate::names::fingerprint;
use crate::policy::Ruling;

/// How long a guest may keep failing before the host ends the attempt without it.
const FAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The soonest that a guest is called again at its own request.
const SHORTEST_SLEEP: SignedDuration = SignedDuration::from_millis(250);
/// A guest usually loads sooner, and saying so would cost two writes.
const QUIET_LOADING_SECONDS: u32 = 5;

pub(super) enum Admission {
    Invalid(Vec<Violation>),
    Valid(Ruling),
}

/// Runs `call`, unless the guest failed too recently.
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
    if let Some(earlier) = earlier
        .as_ref()
        .filter(|earlier| !out.actions.elapsed_or_requeue(earlier.backoff.retry_at))
    {
        return Err(out.memory.fault.insert(earlier.clone()).fault.clone());
    }
    call(out).inspect_err(|fault| {
        let (since, mut backoff) = earlier.map_or((seen.now, Backoff::default()), |it| (it.since, it.backoff));
        backoff.fail(seen.now);
        out.actions.wake_by(backoff.retry_at);
        let revision = guest.revision().to_owned();
        out.memory.fault = Some(OngoingFault {
            fault: fault.clone(),
            revision,
            since,
            backoff,
        });
    })
}

/// The guest is asked again only when the job or the revision has changed.
fn validate_once(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Vec<Violation>, Fault> {
    let subject = fingerprint(&(guest.revision(), seen.authored_fingerprint()));
    let known = out.memory.validated.take().filter(|(known, _)| *known == subject);
    let violations = match known {
        Some((_, violations)) => violations,
        None if seen.checked.violations.is_empty() => guest.validate(&Json::of(seen.job))?,
        None => seen.checked.violations.clone(),
    };
    Ok(out.memory.validated.insert((subject, violations)).1.clone())
}

/// The guest is called again only when its snapshot has changed, or at the time that it has asked for.
fn reconcile_once(out: &mut Outcome, guest: &dyn Guest, snapshot: &mut Snapshot) -> Result<Plan, Fault> {
    let now = std::mem::take(&mut snapshot.now);
    let subject = fingerprint(&(guest.revision(), &*snapshot));
    snapshot.now = now;
    let stands = |(known, plan): &(u64, Arc<Plan>)| *known == subject && plan.wake_at.is_none_or(|time| now < time);
    let plan = match out.memory.plan.take().filter(stands) {
        Some((_, plan)) => plan,
        None => Arc::new(guest.reconcile(snapshot)?),
    };
    // Objects can be large, and creating them changes the snapshot anyway.
    out.memory.plan = (plan.objects.is_empty() && plan.submit.is_none()).then(|| (subject, plan.clone()));
    Ok(Arc::unwrap_or_clone(plan))
}

/// Every objection to a new attempt: the host's, or else its mode's, or else its policies'. `out` has its record.
pub(super) fn admit(seen: &Observed, out: &mut Outcome, guest: &dyn Guest) -> Result<Admission, Fault> {
    with_backoff(seen, out, guest, |out| match validate_once(seen, out, guest)? {
        violations if violations.is_empty() => policies::admit(seen, out, guest).map(Admission::Valid),
        violations => Ok(Admission::Invalid(violations)),
    })
}

pub(super) fn plan(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    (objects, ray, ending): (Vec<ObservedObject>, Ray, Option<Ending>),
) -> Result<Planned, Fault> {
    with_backoff(seen, out, guest, |out| {
        let violations = Some(validate_once(seen, out, guest)?).filter(|violations| !violations.is_empty());
        let objection = violations.map(|violations| format!("{WITHHELD}: {}", validate::describe(&violations)));
        if let Some(objection) = objection.as_ref().filter(|_| out.status.phase.is_active()) {
            out.actions.warn("InvalidRayJobSpec", objection);
        }
        let mut snapshot = Snapshot {
            objects,
            ray,
            ..snapshot::bare(seen, out, &seen.cluster, guest)
        };
        snapshot.attempt.ending = ending;
        let plan = reconcile_once(out, guest, &mut snapshot)?;
        objects::check(seen, out, &plan)?;
        let mut planned = Planned {
            objects: objects::to_be_written(seen, out, &plan),
            plan,
            cluster: None,
            objection,
        };
        if planned.objection.is_none() {
            policies::enforce(seen, out, guest, &mut planned, &snapshot.ray)?;
        }
        Ok(planned)
    })
}

/// Does all of the plan that concerns neither the cluster, Ray nor the phase. Returns the first refusal.
pub(super) fn apply(seen: &Observed, out: &mut Outcome, planned: &Planned) -> Option<String> {
    let plan = &planned.plan;
    out.record.state.clone_from(&plan.state);
    plan.wake_at
        .into_iter()
        .for_each(|time| out.actions.wake_by(time.max(after(seen.now, SHORTEST_SLEEP))));
    plan.events
        .iter()
        .for_each(|event| out.actions.report_once(event.clone()));
    objects::apply(seen, out, planned)
}

pub(super) fn report_health(out: &mut Outcome) {
    out.memory.fault = None;
    out.status.set_guest_health(None);
}

/// Sets the condition and warns. Returns the message.
pub(super) fn report_fault(out: &mut Outcome, fault: &Fault, mode: &str) -> String {
    let message = format!("Mode {}: {fault}", keep_start(mode, 63));
    out.status.set_guest_health(Some((fault, &message)));
    out.actions.warn(fault.reason(), &message);
    message
}

/// Makes the fault the job's message. Once faults have gone on for too long, returns the verdict on a job that has
/// not been submitted.
pub(super) fn wait_out_fault(seen: &Observed, out: &mut Outcome, fault: &Fault, mode: &str) -> Option<Verdict> {
    let message = report_fault(out, fault, mode);
    let first = OngoingFault {
        fault: fault.clone(),
        revision: String::new(),
        since: seen.now,
        backoff: Backoff::default(),
    };
    // The condition outlasts a restart, and the memory a CRD that prunes conditions.
    let stored = out
        .status
        .conditions
        .get(MODE_HEALTHY)
        .map_or(seen.now, |it| it.last_transition_time.0);
    let since = out.memory.fault.get_or_insert(first).since.min(stored);
    let verdict = format!(
        "Nothing was submitted in {} minutes. {message}",
        FAULT_TIMEOUT.as_mins()
    );
    out.status.say(message);
    let is_over = out.actions.elapsed_or_requeue(after(since, FAULT_TIMEOUT));
    is_over.then(|| Verdict::failure(Reason::SubmissionFailed, verdict).without_retry())
}

/// Whether guests have been loading for long enough to say so.
pub(super) fn is_loading_slow(seen: &Observed, out: &mut Outcome) -> bool {
    let since = *out.memory.loading_since.get_or_insert(seen.now);
    out.actions
        .elapsed_or_requeue(seconds_after(since, QUIET_LOADING_SECONDS))
}

/// What to say of a guest that is loading, once it has been for a while.
pub(super) fn wait_out_loading(seen: &Observed, out: &mut Outcome, cause: &str) -> Option<String> {
    is_loading_slow(seen, out).then(|| format!("Waiting, because {cause}."))
}

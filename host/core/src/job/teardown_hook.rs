//! Calling a mode's guest once its attempt has ended, for a last step of its own.

use rayprism_api::guest::{Ending, Guest, JobView};

use super::observe::Observed;
use super::outcome::Outcome;
use super::pin::Pinned;
use super::{follow, guest, mode_extensions, objects};
use crate::time::{after, seconds_after};

/// How long to wait for a guest that may want to hold the teardown. A Python guest compiles in a third of that.
const LOAD_WAIT_SECONDS: u32 = 60;

/// Runs the teardown hook, and returns whether the teardown must wait. The guest can hold it only within its grace
/// period. Its plan's objects are written if it does, or if the job has finished.
///
/// A guest that is loading holds the teardown for up to `LOAD_WAIT_SECONDS`. One that fails is reported, and holds
/// nothing.
pub(super) fn holds(seen: &Observed, out: &mut Outcome, ending: Ending) -> bool {
    let guest = match &seen.guest {
        Some(Pinned::Ready(guest)) => &**guest,
        Some(Pinned::Loading(_)) => {
            let since = *out.memory.loading_since.get_or_insert(seen.now);
            return !out.actions.elapsed_or_requeue(seconds_after(since, LOAD_WAIT_SECONDS));
        }
        Some(Pinned::Unavailable(_)) | None => {
            out.record.awaits_last_call = false;
            return false;
        }
    };
    // The job's author can edit `since` into the future, which must not extend the grace period.
    let is_grace_over = ending.since > seen.now
        || out
            .actions
            .elapsed_or_requeue(after(ending.since, guest.grace_period()));
    if !is_due(seen, out, guest, is_grace_over) {
        return false;
    }

    let progress = progress(seen, out, ending);
    let planned = match guest::plan(seen, out, guest, progress) {
        Ok(planned) => planned,
        Err(fault) => {
            guest::report_failure(out, &fault.into(), &seen.record.mode);
            if is_grace_over {
                out.record.awaits_last_call = false;
            }
            return false;
        }
    };
    let holds = planned.plan.hold_teardown && !is_grace_over;
    // An unfinished job's objects are deleted once the guest lets go, and must not come back.
    if holds || out.status.phase.is_final() {
        _ = guest::apply(seen, out, &planned);
    } else {
        mode_extensions::save(out, planned.entry.as_ref());
    }
    if !holds {
        out.record.awaits_last_call = false;
    }
    holds
}

/// Returns whether the guest is to be called.
///
/// A guest that has asked for a grace period is called until it lets go, at least once however late that is, and for a
/// finished job all through that period. Any other counts on a cluster, and is called only while that stays.
fn is_due(seen: &Observed, out: &Outcome, guest: &dyn Guest, is_grace_over: bool) -> bool {
    if guest.descriptor().grace_period_seconds().is_some() {
        out.record.awaits_last_call || (out.status.phase.is_final() && !is_grace_over)
    } else {
        !is_grace_over && seen.cluster.staying().is_some()
    }
}

fn progress(seen: &Observed, out: &mut Outcome, ending: Ending) -> guest::Progress {
    let objects = objects::track(seen, out);
    let last_seen = match out.status.job_status {
        Some(status) => JobView::Found(follow::known_result(seen, out).unwrap_or(status.into())),
        None => JobView::NotAsked,
    };
    guest::Progress {
        objects,
        ray: follow::describe(seen, out, last_seen),
        ending: Some(ending),
    }
}

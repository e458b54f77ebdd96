//! Keeping up with an attempt's log while it runs, and saving it before the Pods that have it are deleted.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::{JobStatus, RayJob, keys};
use serde_json::Value;

use super::binding::ClusterBinding;
use super::log_task::{LONG_RUN, LogOutcome, LogRequest, LogTask, RunningLog};
use super::observe::{Child, Observed};
use super::outcome::Outcome;
use super::ray::Subject;
use super::{follow, log_sources};
use crate::config::Config;
use crate::template::Dashboard;
use crate::time::{after, seconds_after};
use crate::world::World;

/// An operator that was away for all of the time allowed still gets this long. It is enough for the log's end.
const LEAST_TIME: SignedDuration = SignedDuration::from_secs(5);
/// For how long after a job's end an operator that starts checks on a log that no deletion waits for.
pub(super) const LATE_SAVING_SECONDS: u32 = 3600;

/// Returns whether the log has anywhere to go, and the job has not opted out.
fn is_wanted(seen: &Observed, keeps_tail: bool) -> bool {
    let has_destination = keeps_tail || seen.config.logs.has_store;
    has_destination && seen.job.metadata.annotation(keys::SAVE_LOGS) != Some("false")
}

/// Notes that the attempt's log has yet to be saved. While the driver runs, and if the log is wanted, has its end
/// followed, since the head can be lost at any moment, and a submitter's Pod with it.
pub(super) fn keep_up(seen: &Observed, out: &mut Outcome) {
    out.memory.has_unsaved_log = true;
    let has_checkpoints = seen.config.logs.keeps_tails;
    if out.status.job_status != Some(JobStatus::Running) || !is_wanted(seen, has_checkpoints) {
        return;
    }
    let attempt = out.record.number;
    out.running_log = log_sources::find(seen, out).map(|sources| RunningLog {
        attempt,
        sources,
        has_checkpoints,
    });
}

/// Has the log saved, and returns whether that is over, so that the cluster and the submitters may go. It is over when
/// it is done, not needed or out of time, and whatever went wrong then gets a warning.
///
/// `due` runs from the earliest to the latest time at which they would go otherwise, depending on the guest. The time
/// allowed counts from within that range, so that a restart does not renew it. `keeps_tail` asks for the log's end to
/// go to a ConfigMap.
pub(super) fn save(seen: &Observed, out: &mut Outcome, due: Range<Timestamp>, keeps_tail: bool) -> bool {
    let request = request(seen, out, keeps_tail);
    let is_done = out
        .memory
        .saved_log
        .as_ref()
        .is_some_and(|outcome| outcome.request == request);
    if !is_done && is_wanted(seen, request.keeps_tail) && may_be_unsaved(seen, out) {
        out.log = task(seen, out, request, due);
    }
    if out.log.is_some() {
        return false;
    }
    out.memory.has_unsaved_log = false;
    report_outcome(out);
    true
}

fn request(seen: &Observed, out: &Outcome, keeps_tail: bool) -> LogRequest {
    let attempt = out.record.number;
    // The job's deletion must not start again an upload that is under way, nor repeat one that is done.
    if let Some((earlier, _)) = out.memory.saving_since
        && earlier.attempt == attempt
        && seen.job.metadata.is_deleting()
    {
        return earlier;
    }
    LogRequest {
        attempt,
        keeps_tail: keeps_tail && seen.config.logs.keeps_tails,
    }
}

/// Returns whether the attempt may have a log that has yet to be saved. A job with no `jobStatus` has none.
///
/// After a restart, a missing cluster is taken to show that the log was saved, since we save before we delete. The
/// exception is a recent job that Ray never saw end, whose cluster someone else may have deleted.
fn may_be_unsaved(seen: &Observed, out: &Outcome) -> bool {
    if out.status.job_status.is_none() {
        return false;
    }
    if out.memory.has_unsaved_log || seen.cluster.staying().is_some() {
        return true;
    }
    // What is left is an attempt that ended before this process started. Only one that Ray never saw end is in doubt.
    let ended = out.status.end_time.as_ref().map_or(seen.now, |time| time.0);
    let is_recent = seen.now < seconds_after(ended, LATE_SAVING_SECONDS);
    let is_known = out
        .memory
        .saved_log
        .as_ref()
        .is_some_and(|outcome| outcome.request.attempt == out.record.number);
    out.status.ray_job_info.end_time.is_none() && is_recent && !is_known
}

/// Returns the task that saves the log, and remembers when the saving began. Returns `None` if there is no driver, or
/// if the time is up, which is then noted as the saving's failure.
fn task(seen: &Observed, out: &mut Outcome, request: LogRequest, due: Range<Timestamp>) -> Option<LogTask> {
    let sources = log_sources::find(seen, out)?;
    let since = match out.memory.saving_since {
        Some((earlier, since)) if earlier == request => since,
        _ => seen.now,
    };
    out.memory.saving_since = Some((request, since));

    let timeout = seen.config.logs.timeout;
    let usual_deadline = after(since.clamp(due.start, due.end), timeout);
    let earliest_deadline = after(since, LEAST_TIME.min(timeout));
    let deadline = usual_deadline.max(earliest_deadline);
    if out.actions.elapsed_or_requeue(deadline) {
        let failure = format!("saving it did not finish within {} s", timeout.as_secs());
        out.memory.saved_log = Some(LogOutcome {
            request,
            failures: vec![failure],
            shortfall: None,
        });
        return None;
    }
    let has_started = out.status.ray_job_info.start_time.is_some();
    Some(LogTask {
        request,
        sources,
        deadline,
        has_started,
    })
}

/// Warns of whatever went wrong as this attempt's log was saved.
fn report_outcome(out: &mut Outcome) {
    let attempt = out.record.number;
    let Some(outcome) = &out.memory.saved_log else { return };
    if outcome.request.attempt != attempt {
        return;
    }
    for failure in &outcome.failures {
        let message = format!("The log of attempt {attempt}: {failure}");
        out.actions.warn("FailedToSaveLog", message);
    }
    if let Some(cause) = &outcome.shortfall {
        let message = format!("Only a part of the log of attempt {attempt} could be saved: {cause}");
        out.actions.warn("SavedPartOfLog", message);
    }
}

/// Returns whether the driver has run for [`LONG_RUN`].
pub(super) fn is_long(seen: &Observed, out: &Outcome) -> bool {
    let in_ray = &out.status.ray_job_info;
    let Some(started) = &in_ray.start_time else {
        return false;
    };
    let ended = match (&in_ray.end_time, &out.status.end_time) {
        (Some(time), _) | (None, Some(time)) => time.0,
        (None, None) => seen.now,
    };
    after(started.0, LONG_RUN) <= ended
}

/// Returns whether a Pod that outlasts the cluster has the whole log.
pub(super) fn is_kept_by_submitter(seen: &Observed) -> bool {
    seen.batch_jobs().any(|Child { object, pods }| {
        let has_log = pods
            .iter()
            .any(|pod| pod.has_printed_log() && !pod.metadata.is_deleting());
        // Kubernetes deletes a Job that has a time to live, and its Pods with it.
        has_log && object.field::<Value>("spec")["ttlSecondsAfterFinished"].is_null()
    })
}

/// Returns where Ray has the log of the attempt that the job's status describes, for a person who wants to read it.
pub fn log_in_ray(job: &RayJob, world: &dyn World) -> Option<(Dashboard, Subject)> {
    let cluster = ClusterBinding::find(job, true, world);
    follow::locate(job, &job.status, &cluster, &Config::default())
}

//! Keeping up with an attempt's log while it runs, and saving it before what has it goes.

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

/// What an operator gets that was away for all of the time allowed. It is enough for the log's end.
const LEAST_TIME: SignedDuration = SignedDuration::from_secs(5);
/// For how long after a job's end an operator that starts checks on a log that no deletion waits for.
pub(super) const LATE_SAVING_SECONDS: u32 = 3600;

fn is_wanted(seen: &Observed, keeps_tail: bool) -> bool {
    (keeps_tail || seen.config.logs.has_store) && seen.job.metadata.annotation(keys::SAVE_LOGS) != Some("false")
}

/// For an attempt under way. Its head can be lost at any moment, and a submitter's Pod can be lost with it.
pub(super) fn keep_up(seen: &Observed, out: &mut Outcome) {
    let attempt = out.record.number;
    let has_checkpoints = seen.config.logs.keeps_tails;
    out.memory.has_unsaved_log = true;
    if out.status.job_status == Some(JobStatus::Running) && is_wanted(seen, has_checkpoints) {
        out.running_log = log_sources::find(seen, out).map(|sources| RunningLog {
            attempt,
            sources,
            has_checkpoints,
        });
    }
}

/// Returns whether the cluster and the submitters may go. They would go within `due` otherwise, as soon as the guest
/// lets them. The time allowed counts from then, so that a restart adds nothing to it.
pub(super) fn save(seen: &Observed, out: &mut Outcome, due: Range<Timestamp>, keeps_tail: bool) -> bool {
    let attempt = out.record.number;
    let mut request = LogRequest {
        attempt,
        keeps_tail: keeps_tail && seen.config.logs.keeps_tails,
    };
    // The job's deletion must not start again an upload that is under way, nor repeat one that is done.
    if let Some((earlier, _)) = out.memory.saving_since
        && earlier.attempt == attempt
        && seen.job.metadata.is_deleting()
    {
        request = earlier;
    }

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

/// A cluster that we have deleted shows that its log was saved, but one that someone else has deleted does not.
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

/// `None` if there is no driver, or the time is up.
fn task(seen: &Observed, out: &mut Outcome, request: LogRequest, due: Range<Timestamp>) -> Option<LogTask> {
    let sources = log_sources::find(seen, out)?;
    let timeout = seen.config.logs.timeout;
    out.memory.saving_since.take_if(|(earlier, _)| *earlier != request);
    let (_, since) = *out.memory.saving_since.get_or_insert((request, seen.now));
    let deadline = after(since.clamp(due.start, due.end), timeout).max(after(since, LEAST_TIME.min(timeout)));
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

fn report_outcome(out: &mut Outcome) {
    let attempt = out.record.number;
    let Some(outcome) = out
        .memory
        .saved_log
        .as_ref()
        .filter(|outcome| outcome.request.attempt == attempt)
    else {
        return;
    };
    for failure in &outcome.failures {
        out.actions
            .warn("FailedToSaveLog", format!("The log of attempt {attempt}: {failure}"));
    }
    if let Some(cause) = &outcome.shortfall {
        let message = format!("Only a part of the log of attempt {attempt} could be saved: {cause}");
        out.actions.warn("SavedPartOfLog", message);
    }
}

/// Whether the driver has run for [`LONG_RUN`].
pub(super) fn is_long(seen: &Observed, out: &Outcome) -> bool {
    let info = &out.status.ray_job_info;
    let ended = info
        .end_time
        .as_ref()
        .or(out.status.end_time.as_ref())
        .map_or(seen.now, |time| time.0);
    info.start_time
        .as_ref()
        .is_some_and(|started| after(started.0, LONG_RUN) <= ended)
}

/// Whether a Pod that outlasts the cluster has the whole log.
pub(super) fn is_kept_by_submitter(seen: &Observed) -> bool {
    seen.batch_jobs().any(|Child { object, pods }| {
        pods.iter()
            .any(|pod| pod.has_printed_log() && !pod.metadata.is_deleting())
            && object.field::<Value>("spec")["ttlSecondsAfterFinished"].is_null()
    })
}

/// Where Ray has the log of the attempt that the job's status describes, for a person who wants to read it.
pub fn log_in_ray(job: &RayJob, world: &dyn World) -> Option<(Dashboard, Subject)> {
    follow::locate(
        job,
        &job.status,
        &ClusterBinding::find(job, true, world),
        &Config::default(),
    )
}

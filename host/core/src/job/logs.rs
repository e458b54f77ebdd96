//! Saving an attempt's log, before the cluster that has it goes.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::RayJob;
use rayprism_api::keys;
use serde_json::Value;

use super::binding::ClusterBinding;
use super::observe::Child;
use super::{Observed, Outcome, RayTask, Subject, follow};
use crate::decision::after;
use crate::{Config, Dashboard, World};

/// What an operator gets that was away for all of the time allowed. It is enough for the log's end.
const LEAST_TIME: SignedDuration = SignedDuration::from_secs(5);

/// Desired state for the task that saves a log.
#[derive(Clone, Debug, PartialEq)]
pub struct LogTask {
    pub request: LogRequest,
    pub dashboard: Dashboard,
    pub subject: Subject,
}

/// The whole log goes to the operator's store, if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogRequest {
    pub attempt: u32,
    /// Whether its end goes to a ConfigMap.
    pub keeps_tail: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogOutcome {
    pub request: LogRequest,
    pub failures: Vec<String>,
}

/// Returns whether the cluster may go. It would go within `due` otherwise, as soon as its guest lets it. The time
/// allowed counts from then, so that a restart adds nothing to it.
pub(super) fn save(seen: &Observed, out: &mut Outcome, due: Range<Timestamp>, keeps_tail: bool) -> bool {
    let (config, attempt) = (&seen.config.logs, out.record.number);
    let request = LogRequest { attempt, keeps_tail: keeps_tail && config.keeps_tails };
    let is_wanted =
        (request.keeps_tail || config.has_store) && seen.job.metadata.annotation(keys::SAVE_LOGS) != Some("false");
    if !is_wanted || out.status.job_status.is_none() || !seen.cluster.live().is_some_and(|live| live.is_staying()) {
        return true;
    }
    if out.memory.saved_log.as_ref().is_none_or(|outcome| outcome.request != request) {
        let Some(RayTask { dashboard, subject, .. }) = follow::task(seen, out, &(), false) else { return true };
        out.memory.saving_since.take_if(|(earlier, _)| *earlier != request);
        let (_, since) = *out.memory.saving_since.get_or_insert((request, seen.now));
        let deadline =
            after(since.clamp(due.start, due.end), config.timeout).max(after(since, LEAST_TIME.min(config.timeout)));
        if !out.actions.elapsed_or_requeue(deadline) {
            out.log = Some(LogTask { request, dashboard, subject });
            return false;
        }
        let failure = format!("saving it did not finish within {} s", config.timeout.as_secs());
        out.memory.saved_log = Some(LogOutcome { request, failures: vec![failure] });
    }
    for failure in out.memory.saved_log.iter().flat_map(|outcome| &outcome.failures) {
        out.actions.warn("FailedToSaveLog", format!("The log of attempt {attempt}: {failure}"));
    }
    true
}

/// Whether a Pod that outlasts the cluster has the whole log.
pub(super) fn is_kept_by_submitter(seen: &Observed) -> bool {
    seen.batch_jobs().any(|Child { object, pods }| {
        pods.iter().any(|pod| pod.has_printed_log() && !pod.metadata.is_deleting())
            && object.field::<Value>("spec")["ttlSecondsAfterFinished"].is_null()
    })
}

/// Where Ray has the log of the attempt that the job's status describes, for a person who wants to read it.
pub fn log_in_ray(job: &RayJob, world: &dyn World) -> Option<(Dashboard, Subject)> {
    follow::locate(job, &job.status, &ClusterBinding::find(job, true, world), &Config::default())
}

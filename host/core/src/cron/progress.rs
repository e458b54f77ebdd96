//! How far each of a RayCronJob's jobs has got, and what the next tick therefore does with it.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::{READY, is_ours};
use rayprism_api::cron::{ConcurrencyPolicy, DELETABLE, tick_of};
use rayprism_api::{AttemptRecord, Kind, Meta, Object, Phase, Pod, RayJob};

use crate::diagnosis::pod_cause;
use crate::time::seconds_after;
use crate::world::{World, batch_job_has_ended, batch_job_lacks_pod};

/// A job is submitted within a few seconds of its cluster being ready, unless something is in the way.
const SUBMISSION_SECONDS: u32 = 30;

/// A job that a RayCronJob controls.
pub(super) struct OwnedJob {
    pub resource: Arc<RayJob>,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Progress {
    /// The job has never run, and is invalid or denied by a policy.
    Rejected,
    /// The job has never run, and is suspended, as it is in a queue.
    Queued,
    /// The job has never run, and waits for something else, such as a quota, a node or an image that does not exist.
    Held,
    /// The job runs, has run and will again, or is starting with nothing in its way.
    Active,
    Succeeded,
    Failed,
}

/// What a tick does with an earlier job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Ignored,
    /// The job never started, so the tick takes its place.
    Superseded,
    /// The job is deleted although it runs, and then awaited.
    Stopped,
    /// The tick gets no job until this one has ended or gone.
    Awaited,
}

impl OwnedJob {
    /// Returns the jobs of a RayCronJob, oldest first.
    pub fn all(cron_job: &Meta, world: &dyn World, now: Timestamp) -> Vec<Self> {
        let mut jobs = world.jobs(cron_job);
        jobs.retain(|job| job.metadata.is_controlled_by(cron_job));
        jobs.sort_by_cached_key(|job| tick_of(&job.metadata));
        jobs.into_iter().map(|job| Self::new(job, world, now)).collect()
    }

    fn new(resource: Arc<RayJob>, world: &dyn World, now: Timestamp) -> Self {
        let progress = progress(&resource, world, now);
        Self { resource, progress }
    }

    pub fn metadata(&self) -> &Meta {
        &self.resource.metadata
    }

    /// Returns whether the job is marked as one that its RayCronJob may delete, and is not going already.
    pub fn is_deletable(&self) -> bool {
        self.metadata().flag(DELETABLE) && !self.metadata().is_deleting()
    }

    /// Returns what a tick that is due does with this job. The order of the arms matters. A job that never started is
    /// superseded under any policy, `Allow` included, if it is deletable and is not queued under `Forbid`.
    pub fn fate(&self, policy: ConcurrencyPolicy) -> Fate {
        match (self.progress, policy) {
            (Progress::Succeeded | Progress::Failed, _) => Fate::Ignored,
            // A new job would go to the back of the queue, and so might never reach its front.
            (Progress::Queued, ConcurrencyPolicy::Forbid) => Fate::Awaited,
            (Progress::Rejected | Progress::Queued | Progress::Held, _) if self.is_deletable() => Fate::Superseded,
            (Progress::Rejected, _) | (_, ConcurrencyPolicy::Allow) => Fate::Ignored,
            (Progress::Queued | Progress::Held, _) if self.metadata().is_deleting() => Fate::Ignored,
            (_, ConcurrencyPolicy::Replace) if self.is_deletable() => Fate::Stopped,
            _ => Fate::Awaited,
        }
    }
}

/// Classifies a job by its phase, by whether it may have run, and by what holds up its Pods.
fn progress(job: &RayJob, world: &dyn World, now: Timestamp) -> Progress {
    match job.status.phase {
        Phase::Complete => Progress::Succeeded,
        Phase::Failed => Progress::Failed,
        // The job has run, so it is its retry that was rejected.
        Phase::ValidationFailed if may_have_run(job) => Progress::Failed,
        _ if may_have_run(job) => Progress::Active,
        Phase::ValidationFailed => Progress::Rejected,
        Phase::Suspended => Progress::Queued,
        Phase::New => Progress::Held,
        // Another controller manages the job, so its Pods cannot be judged from here.
        _ if !is_ours(job.spec.value()["managedBy"].as_str()) => Progress::Active,
        Phase::Initializing if is_start_held(job, world, now) => Progress::Held,
        Phase::Running if is_submitter_held(job, world) => Progress::Held,
        _ => Progress::Active,
    }
}

/// Returns whether Ray has shown the job, or an attempt has ended.
fn may_have_run(job: &RayJob) -> bool {
    job.status.job_status.is_some()
        || job.status.failed > 0
        || AttemptRecord::stored(job).is_some_and(|record| record.number > 1 || record.ended.is_some())
}

/// Returns whether something keeps an initializing job from starting: its cluster is missing, has no Pods, reports a
/// cause, or has been ready for `SUBMISSION_SECONDS` with no submission. A batch Job that is at work overrides these.
///
/// A start that is merely slow does not count, or a schedule that is faster than its jobs' start would run none.
fn is_start_held(job: &RayJob, world: &dyn World, now: Timestamp) -> bool {
    // A mode may have work of its own to do first.
    let is_at_work = |step: &Arc<Object>| !batch_job_has_ended(step) && !is_batch_job_held(step, world);
    if world.owned(&Kind::JOB, &job.metadata).iter().any(is_at_work) {
        return false;
    }
    let Some(cluster) = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name) else {
        return true;
    };
    if cluster.status.is_ready() {
        let ready_at = cluster.status.state_transition_times.get(READY);
        // A selected or pooled cluster may have been ready before the job began, so the later time counts.
        let since = ready_at.max(job.status.start_time.as_ref());
        return since.is_some_and(|since| seconds_after(since.0, SUBMISSION_SECONDS) <= now);
    }
    !cluster.status.reason.is_empty() || world.pods(&cluster.metadata).is_empty()
}

/// Returns whether the job has batch Jobs, and all of them are held.
fn is_submitter_held(job: &RayJob, world: &dyn World) -> bool {
    let submitters = world.owned(&Kind::JOB, &job.metadata);
    !submitters.is_empty() && submitters.iter().all(|submitter| is_batch_job_held(submitter, world))
}

/// Returns whether the Job's controller has failed to create any Pod, or all of its Pods are pending for a known cause.
fn is_batch_job_held(batch_job: &Object, world: &dyn World) -> bool {
    let pods = world.pods(&batch_job.metadata);
    if pods.is_empty() {
        return batch_job_lacks_pod(batch_job);
    }
    let is_held = |pod: &Arc<Pod>| pod.status.phase == "Pending" && pod_cause(pod).is_some();
    pods.iter().all(is_held)
}

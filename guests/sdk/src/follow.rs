//! Judging an attempt. Ray has the last word: whoever submitted matters only while Ray has not seen the job.

use crate::bindings::rayprism::mode::types::{JobRecord, JobStatus, JobView, Phase, Retry, Status};
use crate::completion::Completion;
use crate::plan::{Plan, Reason};
use crate::settings::{FAIL_WITH_SUBMITTER, RETRY_ON_SAME_CLUSTER, StartWhen, start_when};
use crate::snapshot::Snapshot;

/// How long Ray may go on running a job after its submitter has ended well, under `onSubmitterExit: Fail`.
const SUBMITTER_LEAD_MILLIS: i64 = 30_000;

/// Returns the status by what Ray says, or `None` while Ray has not seen the job.
pub fn by_ray(snapshot: &Snapshot) -> Option<Status> {
    match &snapshot.ray.job {
        JobView::Found(record) => Some(by_record(snapshot, record)),
        JobView::Lost => Some(lost()),
        JobView::NotAsked | JobView::Unreachable(_) | JobView::NotFound => None,
    }
}

/// Returns the status of an attempt whose job went down with its head.
pub fn lost() -> Status {
    Status::failed(Reason::AppFailed)
        .with_job_status(JobStatus::Failed)
        .saying("The job was lost: its head or its cluster is gone, or Ray no longer knows it.")
}

/// Turns Ray's record of the job into a status. A stopped job counts as Complete. A failed one is retried on the same
/// cluster if that is a selected one or `retryOn` asks for it, and otherwise on a new one.
fn by_record(snapshot: &Snapshot, record: &JobRecord) -> Status {
    match record.status {
        JobStatus::Pending | JobStatus::Running => Status::new(Phase::Running),
        JobStatus::Succeeded | JobStatus::Stopped => Status::new(Phase::Complete),
        JobStatus::Failed => {
            let keeps_cluster = snapshot.cluster.is_selected() || RETRY_ON_SAME_CLUSTER.is_on(snapshot);
            let retry = if keeps_cluster {
                Retry::SameCluster
            } else {
                Retry::NewCluster
            };
            Status::failed(Reason::AppFailed).with_retry(retry)
        }
    }
}

/// Returns the plan for an attempt that a container submits. Returns `None` if Ray has not seen the job, and either the
/// submitter has yet to end or Ray has not been asked.
///
/// While Ray has the job, the attempt ends only when both the job and the submitter have, so that the submitter's log
/// is whole. Under `onSubmitterExit: Fail`, a submitter that ends first can fail the attempt.
pub fn with_submitter(snapshot: &Snapshot, submitter: &Completion) -> Option<Plan> {
    let ray_has_ended = snapshot.ray.result().is_some();
    let status = match (&snapshot.ray.job, submitter) {
        (JobView::Found(_), Completion::Unfinished) => Status::new(Phase::Running),
        (JobView::Found(_), _) if !ray_has_ended && FAIL_WITH_SUBMITTER.is_on(snapshot) => {
            return Some(fail_with_submitter(snapshot, submitter));
        }
        (JobView::NotFound, Completion::Failed(cause)) => submitter_failed(cause),
        (JobView::NotFound, Completion::Succeeded(_)) => {
            Status::failed(Reason::AppFailed).saying("The submitter ended well, but Ray has no job of that id.")
        }
        // Only Ray can say whether it got the job, and only in Running does the host time its silence out.
        (JobView::Unreachable(_), Completion::Succeeded(_) | Completion::Failed(_)) => Status::new(Phase::Running),
        _ => by_ray(snapshot)?,
    };
    Some(Plan::new(status))
}

fn submitter_failed(cause: &str) -> Status {
    Status::failed(Reason::SubmissionFailed).saying(format!("The submitter failed: {cause}"))
}

/// Plans for `onSubmitterExit: Fail`, once the submitter has ended while Ray still runs the job.
///
/// If the submitter has failed, the attempt fails at once. If it ended well, Ray has `SUBMITTER_LEAD_MILLIS` to end the
/// job too, and the state holds the time at which the submitter's end was first seen.
fn fail_with_submitter(snapshot: &Snapshot, submitter: &Completion) -> Plan {
    if let Completion::Failed(cause) = submitter {
        return Plan::new(submitter_failed(cause));
    }
    let since: i64 = snapshot.state.parse().unwrap_or(snapshot.now);
    let deadline = since.saturating_add(SUBMITTER_LEAD_MILLIS);
    if snapshot.now < deadline {
        let mut plan = Plan::new(Status::new(Phase::Running));
        plan.state = since.to_string();
        plan.wake_at = Some(deadline);
        return plan;
    }
    let status = Status::failed(Reason::AppFailed)
        .with_job_status(JobStatus::Failed)
        .saying("The submitter ended 30 s ago and Ray still runs the job, which onSubmitterExit: Fail forbids.");
    Plan::new(status)
}

/// Whether the cluster has as much as the job's `startWhen` asks for, or had it when the attempt left Initializing.
pub fn may_start(snapshot: &Snapshot) -> bool {
    if snapshot.cluster.ready {
        return true;
    }
    // A start is not taken back, just as a cluster stays ready whatever becomes of its Pods.
    let is_past_start = matches!(snapshot.attempt.phase, Phase::Waiting | Phase::Running);
    let has_started = is_past_start && snapshot.cluster.live.is_some();
    // The host reports progress only once the head is ready.
    let progress = snapshot.extensions.at("/clusterProgress");
    match start_when(snapshot) {
        StartWhen::AllWorkers => false,
        StartWhen::MinWorkers => has_started || progress["hasMinWorkers"] == true,
        StartWhen::Head => has_started || progress.is_object(),
    }
}

/// Returns the status of an attempt that has not been submitted yet.
///
/// A ready cluster whose dashboard does not answer counts as Running, since only there does the host time it out.
pub fn before_submission(snapshot: &Snapshot) -> Status {
    let is_silent = matches!(snapshot.ray.job, JobView::Unreachable(_));
    if is_silent && may_start(snapshot) {
        Status::new(Phase::Running)
    } else {
        Status::new(Phase::Initializing)
    }
}

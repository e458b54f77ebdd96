//! Judging an attempt. Ray has the last word: whoever submitted matters only while Ray has not seen the job.

use crate::settings::{FAIL_WITH_SUBMITTER, RETRY_ON_SAME_CLUSTER, StartWhen, start_when};
use crate::{Completion, JobRecord, JobStatus, JobView, Phase, Plan, Reason, Retry, Snapshot, Status};

/// How long Ray may go on running a job after its submitter has ended well, under `onSubmitterExit: Fail`.
const SUBMITTER_LEAD_MILLIS: i64 = 30_000;

/// The status by what Ray says, or `None` while Ray has not seen the job.
pub fn by_ray(snapshot: &Snapshot) -> Option<Status> {
    match &snapshot.ray.job {
        JobView::Found(record) => Some(by_record(snapshot, record)),
        JobView::Lost => Some(lost()),
        JobView::NotAsked | JobView::Unreachable(_) | JobView::NotFound => None,
    }
}

/// The status of an attempt whose job went down with its head.
pub fn lost() -> Status {
    Status::failed(Reason::AppFailed)
        .with_job_status(JobStatus::Failed)
        .saying("The job was lost: its head or its cluster is gone, or Ray no longer knows it.")
}

fn by_record(snapshot: &Snapshot, record: &JobRecord) -> Status {
    match record.status {
        JobStatus::Pending | JobStatus::Running => Status::new(Phase::Running),
        JobStatus::Succeeded | JobStatus::Stopped => Status::new(Phase::Complete),
        JobStatus::Failed if snapshot.cluster.is_selected() || RETRY_ON_SAME_CLUSTER.is_on(snapshot) => {
            Status::failed(Reason::AppFailed).with_retry(Retry::SameCluster)
        }
        JobStatus::Failed => Status::failed(Reason::AppFailed),
    }
}

/// The plan for an attempt that a container submits, or `None` while neither it nor Ray has anything to say.
///
/// The attempt ends only when both have ended, so that the submitter's log is whole.
pub fn with_submitter(snapshot: &Snapshot, submitter: &Completion) -> Option<Plan> {
    let ray_has_ended = snapshot.ray.result().is_some();
    let status = match (&snapshot.ray.job, submitter) {
        (JobView::Found(_), Completion::Unfinished) => Status::new(Phase::Running),
        (JobView::Found(_), _) if !ray_has_ended && FAIL_WITH_SUBMITTER.is_on(snapshot) => {
            return Some(fail_with(snapshot, submitter));
        }
        (JobView::NotFound, Completion::Failed(why)) => submitter_failed(why),
        (JobView::NotFound, Completion::Succeeded(_)) => {
            Status::failed(Reason::AppFailed).saying("The submitter ended well, but Ray has no job of that id.")
        }
        // Only Ray can say whether it got the job, and only in Running does the host time its silence out.
        (JobView::Unreachable(_), Completion::Succeeded(_) | Completion::Failed(_)) => Status::new(Phase::Running),
        _ => by_ray(snapshot)?,
    };
    Some(Plan::new(status))
}

fn submitter_failed(why: &str) -> Status {
    Status::failed(Reason::SubmissionFailed).saying(format!("The submitter failed: {why}"))
}

/// The state holds the time at which the submitter's end was first seen.
fn fail_with(snapshot: &Snapshot, submitter: &Completion) -> Plan {
    if let Completion::Failed(why) = submitter {
        return Plan::new(submitter_failed(why));
    }
    let since: i64 = snapshot.state.parse().unwrap_or(snapshot.now);
    let deadline = since.saturating_add(SUBMITTER_LEAD_MILLIS);
    if snapshot.now < deadline {
        return Plan {
            state: since.to_string(),
            wake_at: Some(deadline),
            ..Plan::new(Status::new(Phase::Running))
        };
    }
    let message = "The submitter ended 30 s ago and Ray still runs the job, which onSubmitterExit: Fail forbids.";
    Plan::new(
        Status::failed(Reason::AppFailed)
            .with_job_status(JobStatus::Failed)
            .saying(message),
    )
}

/// Whether the cluster has as much as the job's `startWhen` asks for.
pub fn may_start(snapshot: &Snapshot) -> bool {
    if snapshot.cluster.ready {
        return true;
    }
    // As a cluster stays ready, whatever becomes of its Pods.
    let has_started =
        snapshot.cluster.live.is_some() && matches!(snapshot.attempt.phase, Phase::Waiting | Phase::Running);
    let progress = snapshot.extensions.at("/clusterProgress");
    match start_when(snapshot) {
        StartWhen::AllWorkers => false,
        StartWhen::MinWorkers => has_started || progress["hasMinWorkers"] == true,
        StartWhen::Head => has_started || progress.is_object(),
    }
}

/// The status of an attempt that has not been submitted yet.
///
/// A ready cluster whose dashboard does not answer counts as Running, since only there does the host time it out.
pub fn before_submission(snapshot: &Snapshot) -> Status {
    let silent = matches!(snapshot.ray.job, JobView::Unreachable(_)) && may_start(snapshot);
    Status::new(if silent { Phase::Running } else { Phase::Initializing })
}

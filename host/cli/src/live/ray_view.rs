//! Works out from a job's status what the operator has last heard from Ray.

use jiff::Timestamp;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_api::{AttemptRecord, Kind, RayJob, keys};
use rayprism_core::job::{Answer, RayView, Subject};
use rayprism_core::{Cause, CauseKind, World};

/// Reconstructs the operator's view of the job's latest attempt, as the answer to the question of that `epoch`.
pub fn ray_view_from_status(job: &RayJob, world: &dyn World, epoch: u64, now: Timestamp) -> RayView {
    let status = &job.status;
    let record = AttemptRecord::stored(job).unwrap_or_default();
    // If Ray has a job under the host's id, and no container submits, it has accepted the operator's own post.
    let was_posted = status.job_status.is_some() && !record.job_id.is_empty() && !has_submitter(job, &record, world);
    let silent_since = status.job_status_check_failure_start_time.as_ref();
    RayView {
        subject: Subject {
            cluster: status.ray_cluster_name.clone(),
            job_id: status.job_id.clone(),
            owner: job.metadata.uid.clone(),
        },
        epoch,
        answer: answer_from_status(job, &record),
        since: silent_since.map_or(now, |time| time.0),
        submit: if was_posted {
            SubmitOutcome::Accepted
        } else {
            SubmitOutcome::None
        },
        submit_error: None,
        stop_sent: false,
        is_id_taken: false,
    }
}

/// If the attempt record names no session, a placeholder stands in.
fn answer_from_status(job: &RayJob, record: &AttemptRecord) -> Answer {
    let status = &job.status;
    let has_stopped_answering = status.job_status_check_failure_start_time.is_some();
    let is_still_starting = status.job_status.is_none() && !status.ray_cluster_status.is_ready();
    if has_stopped_answering || is_still_starting {
        return Answer::Silent(status.message.clone());
    }

    let session = match record.session.as_str() {
        "" => "<session>",
        session => session,
    };
    let times = &status.ray_job_info;
    // A message that names a cause is the operator's own, unless Ray has ended the job.
    let is_rays_message = times.end_time.is_some() || Cause::from_status(&status.message).kind == CauseKind::Unknown;
    let message = if is_rays_message { status.message.as_str() } else { "" };
    let job_in_ray = status.job_status.map(|job_status| JobRecord {
        message: message.to_owned(),
        started_at: times.start_time.as_ref().map(|time| time.0),
        ended_at: times.end_time.as_ref().map(|time| time.0),
        ..job_status.into()
    });
    Answer::Given {
        session: session.to_owned(),
        job: job_in_ray,
    }
}

/// Says whether a container submits the job, either in a Kubernetes Job or as a sidecar of the head.
pub fn has_submitter(job: &RayJob, record: &AttemptRecord, world: &dyn World) -> bool {
    // A mode that submits from a sidecar asks for a head that runs once.
    let cluster = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
    let has_sidecar = cluster.is_some_and(|cluster| cluster.metadata.flag(keys::HEAD_RUNS_ONCE));
    has_sidecar || record.objects.iter().any(|object| object.kind == Kind::JOB)
}

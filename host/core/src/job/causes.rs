//! Finding out what a job waits for, so that its status can say.

use std::sync::Arc;

use rayprism_api::cluster::is_ours;
use rayprism_api::guest::{JobIdSource, JobView};
use rayprism_api::{Meta, ObjectRef, Pod};

use super::evidence::EventQuery;
use super::follow::last_view;
use super::observe::{Child, Observed};
use super::outcome::Outcome;
use crate::cause::{Cause, CauseKind};
use crate::diagnosis::{pod_cause, terminating};
use crate::world::batch_job_lacks_pod;

/// Returns what keeps the job from reaching Ray, as far as the host can see.
pub(super) fn of_submission(
    seen: &Observed,
    out: &mut Outcome,
    job: &JobView,
    id_source: JobIdSource,
) -> Option<Cause> {
    if let Some(error) = last_view(seen, out).and_then(|view| view.submit_error.as_ref()) {
        let kind = CauseKind::in_ray_message(error).unwrap_or(CauseKind::SubmissionRejected);
        return Some(kind.because(format!("Ray does not take the job: {error}")));
    }
    if let Some(cause) = id_conflict(seen, out).or_else(|| of_cluster(seen)) {
        return Some(cause);
    }
    if let Some(cause) = seen.batch_jobs().find_map(|job| of_batch_job(out, job)) {
        return Some(cause);
    }
    if id_source == JobIdSource::User && *job == JobView::NotFound {
        let message = format!(
            "Ray has no job with the id {}. Submit it, or correct spec.jobId.",
            out.status.job_id
        );
        return Some(CauseKind::UnknownJobId.because(message));
    }
    None
}

/// Returns a cause if Ray's last answer was that someone else's job has this attempt's id.
pub(super) fn id_conflict(seen: &Observed, out: &Outcome) -> Option<Cause> {
    if !last_view(seen, out)?.is_id_taken {
        return None;
    }
    Some(CauseKind::JobIdTaken.because(format!(
        "RayCluster {} already has a job with the id {}, which is not this RayJob's. Choose another spec.jobId.",
        out.status.ray_cluster_name, out.status.job_id
    )))
}

/// Returns what keeps the job's cluster from running.
pub(super) fn of_cluster(seen: &Observed) -> Option<Cause> {
    let cluster = seen.cluster.live()?;
    let name = cluster.name();
    let spec = cluster.readable_spec()?;
    if spec.suspend == Some(true) {
        let message = format!("RayCluster {name} has suspend: true, so it starts no Pods.");
        return Some(CauseKind::ClusterSuspended.because(message));
    }
    if !is_ours(spec.managed_by.as_deref()) && !cluster.resource.status.is_ready() {
        let message =
            format!("RayCluster {name} has a managedBy of its own, and that controller has not made it ready.");
        return Some(CauseKind::ClusterManagedElsewhere.because(message));
    }
    cluster.cause()
}

/// Returns what is wrong with a batch Job's newest Pod, or what keeps the Job from having one. Only events tell the
/// latter, so this may ask for them to be read.
fn of_batch_job(out: &mut Outcome, job: &Child) -> Option<Cause> {
    if let Some(newest) = job.pods.last() {
        return pod_cause(newest).or_else(|| terminating([newest]));
    }
    if !batch_job_lacks_pod(&job.object) {
        return None;
    }
    out.ask_events(EventQuery::PodCreation {
        job: job.object.reference(),
        uid: job.object.metadata.uid.clone(),
    })
}

/// Returns what the teardown waits for: the first of the guest's objects or else the cluster, the log, or Ray. The
/// cluster counts only if `deletes_cluster` is set.
pub(super) fn of_teardown(seen: &Observed, out: &Outcome, deletes_cluster: bool) -> Option<Cause> {
    let removal = match (seen.attempts_objects().first(), seen.cluster.owned()) {
        (Some(Child { object, pods }), _) => of_removal(seen, &object.reference(), &object.metadata, pods),
        (None, Some(own)) if deletes_cluster => of_removal(seen, &own.reference(), own.metadata(), &own.pods),
        (None, _) => None,
    };
    if removal.is_some() {
        removal
    } else if out.log.is_some() {
        Some(CauseKind::Unknown.because("Waiting for its log to be saved."))
    } else if out.task.is_some() {
        Some(CauseKind::Unknown.because("Waiting for Ray to stop the job."))
    } else {
        None
    }
}

/// Returns why an object that should go is still there.
fn of_removal(seen: &Observed, target: &ObjectRef, object: &Meta, pods: &[Arc<Pod>]) -> Option<Cause> {
    let cause = if let Some(failure) = seen.memory.pacing.failed_writes.of_deletion(target)
        && !object.is_deleting()
    {
        failure.cause.clone()
    } else if let Some(cause) = terminating(pods) {
        cause
    } else if !object.finalizers.is_empty() {
        CauseKind::HeldByFinalizers.because(format!("it has the finalizers {}", object.finalizers.join(", ")))
    } else {
        return None;
    };
    Some(cause.in_context(format_args!("Waiting for {target} to go: ")))
}

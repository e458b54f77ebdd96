//! What blocks a job, in words for its status.

use rayprism_api::Kind;
use rayprism_api::cluster::is_ours;
use rayprism_api::guest::{JobIdSource, JobView};

use super::follow::last_view;
use super::observe::Child;
use super::{Observed, Outcome};
use crate::Effect;
use crate::diagnosis::{obstacle, terminating};
use crate::world::batch_job_lacks_pod;

/// What keeps the job from reaching Ray, as far as the host can see.
pub(super) fn of_submission(seen: &Observed, out: &mut Outcome, job: &JobView, id: JobIdSource) -> Option<String> {
    let rejection = last_view(seen, out).and_then(|view| view.submit_error.as_ref());
    let is_unknown = id == JobIdSource::User && *job == JobView::NotFound;
    let remedy = "Submit it, or correct spec.jobId.";
    rejection
        .map(|cause| format!("Ray does not take the job: {cause}"))
        .or_else(|| id_conflict(seen, out))
        .or_else(|| of_cluster(seen))
        .or_else(|| seen.batch_jobs().find_map(|job| of_batch_job(out, job)))
        .or_else(|| is_unknown.then(|| format!("Ray has no job with the id {}. {remedy}", out.status.job_id)))
}

pub(super) fn id_conflict(seen: &Observed, out: &Outcome) -> Option<String> {
    last_view(seen, out).filter(|view| view.is_id_taken)?;
    let (id, cluster) = (&out.status.job_id, &out.status.ray_cluster_name);
    Some(format!(
        "RayCluster {cluster} already has a job with the id {id}, which is not this RayJob's. Choose another spec.jobId."
    ))
}

pub(super) fn of_cluster(seen: &Observed) -> Option<String> {
    let live = seen.cluster.live()?;
    let (name, spec, status) = (&live.resource.metadata.name, live.spec()?, &live.resource.status);
    if spec.suspend == Some(true) {
        Some(format!("RayCluster {name} has suspend: true, so it starts no Pods."))
    } else if !is_ours(spec.managed_by.as_deref()) && !status.is_ready() {
        Some(format!(
            "RayCluster {name} has a managedBy of its own, and that controller has not made it ready."
        ))
    } else {
        Some(status.reason.clone()).filter(|cause| !cause.is_empty())
    }
}

/// What is wrong with its newest Pod, or keeps it from having one.
fn of_batch_job(out: &mut Outcome, Child { object, pods }: &Child) -> Option<String> {
    match pods.last() {
        Some(newest) => obstacle(newest).or_else(|| terminating([newest])),
        None if batch_job_lacks_pod(object) => {
            let read = Effect::ReadPodRefusal {
                job: object.reference(),
                uid: object.metadata.uid.clone(),
            };
            out.actions.attempt(read).err().map(|refusal| refusal.message)
        }
        None => None,
    }
}

/// Why the guest's objects, and the job's own cluster if `with_cluster`, are still there after being deleted.
pub(super) fn of_removal(seen: &Observed, with_cluster: bool) -> Option<String> {
    let objects = seen
        .objects
        .iter()
        .map(|Child { object, pods }| (object.kind.clone(), &object.metadata, pods));
    let cluster = seen.cluster.owned().filter(|_| with_cluster);
    let (kind, first, pods) = objects
        .chain(cluster.map(|it| (Kind::RAY_CLUSTER, &it.resource.metadata, &it.pods)))
        .next()?;
    let target = kind.named(&first.namespace, &first.name);
    let refused = seen
        .memory
        .pacing
        .refusals
        .of_deletion(target.clone())
        .filter(|_| !first.is_deleting());
    let held = (!first.finalizers.is_empty()).then(|| format!("it has the finalizers {}", first.finalizers.join(", ")));
    let cause = refused
        .map(|refusal| refusal.message.clone())
        .or_else(|| terminating(pods))
        .or(held)?;
    Some(format!("Waiting for {target} to go: {cause}"))
}

pub(super) fn of_ending_in_ray(out: &Outcome) -> Option<String> {
    let saving = out.log.as_ref().map(|_| "Waiting for its log to be saved.".to_owned());
    saving.or_else(|| out.task.as_ref().map(|_| "Waiting for Ray to stop the job.".to_owned()))
}

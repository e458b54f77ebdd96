//! An attempt under way: the host's rules first, and then the guest's plan.

use rayprism_api::guest::{Guest, JobIdSource, JobView, ObservedObject, Ray, SubmitOutcome};
use rayprism_api::{JobStatus, Kind, Phase, RayClusterStatus, Reason, validate};

use super::attempt_result::AttemptResult;
use super::guest::Progress;
use super::modes::GuestFailure;
use super::observe::Observed;
use super::outcome::Outcome;
use super::pin::Pinned;
use super::planned::Planned;
use super::{admitted, causes, children, fail_fast, follow, guest, limits, logs, objects, policies, supervisors};
use crate::cause::{Cause, CauseKind};

/// Makes one decision for an attempt under way. Mirrors the cluster and Ray in the status, and ends the attempt if a
/// suspension or one of the host's rules calls for that. Otherwise carries out the guest's plan.
///
/// While a fresh answer from Ray is awaited, the status and the record stay as they are stored.
pub(super) fn run(seen: &Observed, out: &mut Outcome) {
    out.holds_finalizer = true;
    // A reconcile that ended the attempt, and stopped before its status, may have left these.
    out.record.ended = None;
    out.record.keep_cluster = false;
    out.memory.ending_since = None;

    if let Some(guest) = seen.ready_guest() {
        // The record keeps these two for a time when the guest may not be at hand.
        out.record.awaits_last_call = guest.descriptor().grace_period_seconds().is_some();
        out.record.guest_owns_result = guest.descriptor().extensions.owns_result;
    }
    if job_id_source(seen) == Some(JobIdSource::User) {
        take_users_job_id(seen, out);
    }
    mirror_cluster(seen, out);
    let objects = objects::track(seen, out);
    logs::keep_up(seen, out);

    let started = out.status.ensure_started();
    let tampering = admitted::verify(seen, out);
    policies::check_lifecycle_edit(seen, out);
    let forced_failure = tampering
        .or_else(|| limits::deadlines(seen, out, started))
        .or_else(|| supervisors::ended_attempt(out));
    let is_suspend_valid = seen
        .checked
        .violations
        .iter()
        .all(|violation| violation.field != "spec.suspend");
    let suspends = seen.spec().suspend && is_suspend_valid;
    let must_end = forced_failure.is_some() || suspends;

    // `must_end` is among the milestones, so that Ray is asked once more before the attempt is cut short.
    let Some(job) = follow::poll(seen, out, &(objects::milestones(seen, &objects), must_end)) else {
        // Ray's answer will wake the job, and whatever has changed can be saved together with it.
        out.defer(seen);
        return;
    };
    out.status.mirror_ray(&job);
    if job.record().is_some() || out.status.phase == Phase::Running {
        follow::pin_session(seen, out);
    }

    if must_end
        && !out.record.guest_owns_result
        && let Some(ended) = job.result()
    {
        // Ray's job has ended just in time, so its own result stands.
        out.conclude(seen, AttemptResult::from_ray(ended));
    } else if suspends {
        out.suspend(seen);
    } else if let Some(failure) = forced_failure.or_else(|| failure_by_hosts_rules(seen, out, &job)) {
        out.conclude(seen, failure);
    } else if let Some(result) = follow_guest(seen, out, objects, job) {
        out.conclude(seen, result);
    }
}

fn job_id_source(seen: &Observed) -> Option<JobIdSource> {
    seen.ready_guest().map(|guest| guest.descriptor().job_id)
}

/// Copies `spec.jobId` to the status, unless it is invalid or an earlier attempt has used it. Once the job is Running,
/// the id can still be corrected until Ray has shown a job under it, but not removed.
fn take_users_job_id(seen: &Observed, out: &mut Outcome) {
    let id = &seen.spec().job_id;
    let may_change = out.status.phase != Phase::Running || (out.status.job_status.is_none() && !id.is_empty());
    if may_change && validate::job_id(id).is_ok() && !out.record.spent_job_ids.contains(id) {
        out.status.set_job_id(id);
    }
}

/// Copies the cluster's status into the job's. If the cache lacks a cluster that has existed, makes the decision
/// conditional on a live read that confirms its absence.
fn mirror_cluster(seen: &Observed, out: &mut Outcome) {
    if let Some(live) = seen.cluster.live() {
        out.status.mirror_cluster(&live.resource);
        return;
    }
    let has_existed =
        out.status.ray_cluster_status != RayClusterStatus::default() || out.status.phase == Phase::Running;
    if has_existed {
        out.actions
            .confirm_absent(seen.named(&Kind::RAY_CLUSTER, &out.status.ray_cluster_name));
    }
}

/// Returns the failure that ends the attempt in any mode: its id is taken, Ray has been silent for too long, or
/// `failFastSeconds` has passed. While Ray is silent, this also sets the job's message.
fn failure_by_hosts_rules(seen: &Observed, out: &mut Outcome, job: &JobView) -> Option<AttemptResult> {
    // An id that the user supplies can be corrected, so only a conflict over the host's own ends the job.
    if *job == JobView::NotFound
        && job_id_source(seen) == Some(JobIdSource::Host)
        && let Some(conflict) = causes::id_conflict(seen, out)
    {
        return Some(AttemptResult::failure(Reason::SubmissionFailed, conflict).without_retry());
    }
    limits::silence(seen, out).or_else(|| fail_fast::failure(seen, out))
}

/// Calls the guest, and carries its plan out. A guest that is loading is waited for, and one that fails or is missing
/// is left to `go_without_guest`. Returns the attempt's result, if it has ended.
fn follow_guest(
    seen: &Observed,
    out: &mut Outcome,
    objects: Vec<ObservedObject>,
    job: JobView,
) -> Option<AttemptResult> {
    let ray = follow::describe(seen, out, job);
    match seen.guest.as_ref()? {
        Pinned::Ready(guest) => {
            let progress = Progress {
                objects,
                ray: ray.clone(),
                ending: None,
            };
            match guest::plan(seen, out, &**guest, progress) {
                Ok(planned) => carry_out_plan(seen, out, &**guest, &planned, &ray),
                Err(fault) => go_without_guest(seen, out, &fault.into(), &ray.job),
            }
        }
        Pinned::Unavailable(failure) => go_without_guest(seen, out, failure, &ray.job),
        Pinned::Loading(cause) => {
            if guest::is_loading_slow(seen, out) && ray.job.result().is_none() {
                out.status.set_cause(&cause.as_wait());
            }
            None
        }
    }
}

/// Writes the plan's objects, advances the attempt unless the plan ends it, and sets the job's message and `jobStatus`.
/// Returns the attempt's result if the plan's phase is final, or if the guest has waited too long after Ray's job
/// ended.
fn carry_out_plan(
    seen: &Observed,
    out: &mut Outcome,
    guest: &dyn Guest,
    planned: &Planned,
    ray: &Ray,
) -> Option<AttemptResult> {
    let wanted = &planned.plan.status;
    let id_source = guest.descriptor().job_id;
    guest::report_health(out);

    let objects_written = guest::apply(seen, out, planned);
    let mut cause = None;
    if !wanted.phase.is_final() {
        let advanced = advance(seen, out, planned, ray);
        cause = objects_written.and(advanced).err();
        let is_in_ray = out.status.phase == Phase::Running && !matches!(ray.job, JobView::NotAsked | JobView::NotFound);
        if cause.is_none() && !is_in_ray {
            cause = planned
                .withheld
                .clone()
                .or_else(|| causes::of_submission(seen, out, &ray.job, id_source));
        }
    }
    // Ray's last message is kept nowhere but in the status, so no cause of ours replaces it.
    if ray.job.result().is_some() {
        cause = None;
    }
    set_message(out, wanted.message.as_deref(), cause);

    // A final `jobStatus` of the guest's is not set here, since the next decision would take it for Ray's own result.
    if let Some(job_status) = wanted.job_status
        && !job_status.is_final()
        && (id_source == JobIdSource::None || out.status.job_status.is_some())
    {
        out.status.set_job_status(job_status);
    }
    if wanted.phase.is_final() {
        return Some(AttemptResult::from_plan(
            wanted,
            out.status.cause(),
            out.status.job_status,
        ));
    }
    if out.record.guest_owns_result {
        return None;
    }
    limits::submitter_grace(seen, out, ray.job.result()?)
}

/// Sets the job's message to the guest's, followed by the host's cause. Without either, the message stays as it is.
fn set_message(out: &mut Outcome, of_guest: Option<&str>, cause: Option<Cause>) {
    let cause = match (of_guest, cause) {
        (Some(message), Some(cause)) => cause.in_context(format_args!("{message} ")),
        (Some(message), None) => CauseKind::Unknown.because(message),
        (None, Some(cause)) => cause,
        (None, None) => return,
    };
    out.status.set_cause(&cause);
}

/// Creates the cluster and has the request posted as far as the plan asks, takes the plan's phase, and publishes the
/// dashboard. A failure stops none of the later steps. Returns the cluster's error, or else the Service's.
fn advance(seen: &Observed, out: &mut Outcome, planned: &Planned, ray: &Ray) -> Result<(), Cause> {
    let has_cluster = children::ensure_cluster(seen, out, planned);
    if let Some(request) = &planned.plan.submit
        && planned.withheld.is_none()
        && may_post(ray)
    {
        follow::pin_session(seen, out);
        if let Some(task) = &mut out.task {
            task.submit = Some((request.clone(), out.record.session.clone()));
        }
    }
    // A plan's phase may count on a submission that has been withheld.
    if planned.withheld.is_none() || ray.job.record().is_some() {
        out.status.advance(planned.plan.status.phase);
    }
    let has_service = children::ensure_service(seen, out);
    has_cluster.and(has_service)
}

/// Returns whether the poller should be given the request: no post has been accepted or rejected, and Ray either has no
/// such job, or is unreachable while a post is pending.
fn may_post(ray: &Ray) -> bool {
    match (&ray.submit, &ray.job) {
        (SubmitOutcome::None | SubmitOutcome::Pending, JobView::NotFound) => true,
        // Posts that keep failing count as silence. They must go on, or the silence would end, and its timeout with it.
        (SubmitOutcome::Pending, JobView::Unreachable(_)) => true,
        _ => false,
    }
}

/// Reports the guest's failure. Once that has lasted too long, returns a result without the guest: Ray's own, the job's
/// loss, or a failure if the job has no `jobStatus` yet. A job that Ray is running is never ended.
fn go_without_guest(
    seen: &Observed,
    out: &mut Outcome,
    failure: &GuestFailure,
    job: &JobView,
) -> Option<AttemptResult> {
    let never_submitted = guest::wait_out_failure(seen, out, failure, &seen.record.mode)?;
    match job {
        // Ray's success is only a part of such a job, and the rest has not been done.
        JobView::Found(record) if record.status == JobStatus::Succeeded && out.record.guest_owns_result => {
            let cause = out
                .status
                .cause()
                .in_context("Ray's job has succeeded, and its mode gives no result. ");
            Some(AttemptResult::failure(Reason::AppFailed, cause).without_retry())
        }
        JobView::Found(record) if record.status.is_final() => Some(AttemptResult::from_ray(record)),
        JobView::Lost => Some(AttemptResult::lost()),
        _ if out.status.job_status.is_none() => Some(never_submitted),
        _ => None,
    }
}

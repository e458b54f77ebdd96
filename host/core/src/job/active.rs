//! An attempt under way: the host's rules first, then the guest's plan.

use rayprism_api::guest::{Fault, JobIdSource, JobView, ObservedObject, Ray, SubmitOutcome};
use rayprism_api::{Kind, Phase, Reason, validate};

use super::pin::Pinned;
use super::planned::Planned;
use super::status::Status;
use super::{
    Observed, Outcome, Verdict, blockers, children, fail_fast, follow, guest, limits, logs, objects, policies,
};

pub(super) fn run(seen: &Observed, out: &mut Outcome) {
    out.holds_finalizer = true;
    // Left by a reconcile that stopped before its status.
    (out.record.ended, out.record.keep_cluster, out.memory.ending_since) = (None, false, None);
    let id_source = seen.ready_guest().map(|guest| guest.descriptor().job_id);
    if id_source == Some(JobIdSource::User) {
        take_users_job_id(seen, out);
    }
    mirror_cluster(seen, out);
    let objects = objects::track(seen, out);
    logs::keep_up(seen, out);

    let started = out.status.ensure_started();
    policies::review_edit(seen, out);
    let deadline = limits::deadlines(seen, out, started);
    let suspends = seen.spec().suspend && !seen.checked.violations.iter().any(|it| it.field == "spec.suspend");
    let must_end = deadline.is_some() || suspends;
    let Some(job) = follow::poll(seen, out, &(objects::milestones(seen, &objects), must_end)) else {
        // The answer wakes the job, and whatever has changed can be saved together with it.
        (out.status, out.record) = (Status::stored(seen.job, seen.now), seen.stored_record.clone());
        return;
    };
    out.status.mirror_ray(&job);
    if job.record().is_some() || out.status.phase == Phase::Running {
        follow::pin_session(seen, out);
    }
    // An id that the user supplies can be corrected, so only the host's own ends the job.
    let conflict =
        blockers::id_conflict(seen, out).filter(|_| job == JobView::NotFound && id_source == Some(JobIdSource::Host));
    let conflict = conflict.map(|message| Verdict::failure(Reason::SubmissionFailed, message).without_retry());

    let verdict = match job.result().filter(|_| must_end) {
        Some(result) => Some(Verdict::of_result(result)),
        None if suspends => return out.suspend(seen),
        None => deadline
            .or(conflict)
            .or_else(|| limits::silence(seen, out))
            .or_else(|| fail_fast::verdict(seen, out)),
    };
    if let Some(verdict) = verdict.or_else(|| follow_guest(seen, out, objects, job)) {
        out.conclude(seen, verdict);
    }
}

/// The user may correct the id until Ray has shown a job under it. That of an earlier attempt counts as none.
fn take_users_job_id(seen: &Observed, out: &mut Outcome) {
    let id = &seen.spec().job_id;
    let is_open = out.status.phase != Phase::Running || (out.status.job_status.is_none() && !id.is_empty());
    if is_open && validate::job_id(id).is_ok() && !out.record.spent_job_ids.contains(id) {
        out.status.set_job_id(id);
    }
}

fn mirror_cluster(seen: &Observed, out: &mut Outcome) {
    match seen.cluster.live() {
        Some(live) => out.status.mirror_cluster(&live.resource),
        None if out.status.ray_cluster_status != Default::default() || out.status.phase == Phase::Running => {
            out.actions
                .confirm_absent(Kind::RAY_CLUSTER.named(&seen.job.metadata.namespace, &out.status.ray_cluster_name));
        }
        None => {}
    }
}

fn follow_guest(seen: &Observed, out: &mut Outcome, objects: Vec<ObservedObject>, job: JobView) -> Option<Verdict> {
    let ray = follow::describe(seen, out, job);
    match seen.guest.as_ref()? {
        Pinned::Ready(guest) => match guest::plan(seen, out, &**guest, (objects, ray.clone(), None)) {
            Ok(planned) => run_guest_plan(seen, out, guest.descriptor().job_id, &planned, &ray),
            Err(fault) => go_without_guest(seen, out, &fault, &ray.job),
        },
        Pinned::Unavailable(fault) => go_without_guest(seen, out, fault, &ray.job),
        Pinned::Loading(cause) => {
            let message = guest::wait_out_loading(seen, out, cause).filter(|_| ray.job.result().is_none())?;
            out.status.say(message);
            None
        }
    }
}

fn run_guest_plan(
    seen: &Observed,
    out: &mut Outcome,
    id: JobIdSource,
    planned: &Planned,
    ray: &Ray,
) -> Option<Verdict> {
    let wanted = &planned.plan.status;
    guest::report_health(out);
    let refusal = guest::apply(seen, out, planned);
    let blocker = if wanted.phase.is_final() {
        None
    } else {
        refusal.or(proceed(seen, out, planned, ray))
    };
    let is_in_ray = out.status.phase == Phase::Running && !matches!(ray.job, JobView::NotAsked | JobView::NotFound);
    let blocker = match blocker {
        None if !wanted.phase.is_final() && !is_in_ray => planned
            .objection
            .clone()
            .or_else(|| blockers::of_submission(seen, out, &ray.job, id)),
        found => found,
    };
    // Ray's last message is kept nowhere but in status.
    let said = Vec::from_iter(
        wanted
            .message
            .clone()
            .into_iter()
            .chain(blocker.filter(|_| ray.job.result().is_none())),
    );
    if !said.is_empty() {
        out.status.say(said.join(" "));
    }
    // A final one would be taken for Ray's own result by the next decision.
    let may_set_status = id == JobIdSource::None || out.status.job_status.is_some();
    if let Some(own) = wanted.job_status.filter(|status| may_set_status && !status.is_final()) {
        out.status.set_job_status(own);
    }
    match wanted.phase.is_final() {
        true => Some(Verdict::of_plan(wanted, &out.status)),
        false => limits::submitter_grace(seen, out, ray.job.result()?),
    }
}

/// The cluster, the submission, the phase and the Service, for a plan that goes on. Returns the first refusal.
fn proceed(seen: &Observed, out: &mut Outcome, planned: &Planned, ray: &Ray) -> Option<String> {
    let refusal = children::ensure_cluster(seen, out, planned);
    // Posts that keep failing count as silence, and must go on, or that would end and the timeout with it.
    let is_pending = ray.submit == SubmitOutcome::Pending && matches!(ray.job, JobView::Unreachable(_));
    let is_open = matches!(ray.submit, SubmitOutcome::None | SubmitOutcome::Pending);
    let may_post = is_pending || (is_open && ray.job == JobView::NotFound);
    if let Some(request) = planned
        .plan
        .submit
        .as_ref()
        .filter(|_| may_post && planned.objection.is_none())
    {
        follow::pin_session(seen, out);
        out.task
            .iter_mut()
            .for_each(|task| task.submit = Some((request.clone(), out.record.session.clone())));
    }
    // Otherwise the plan counts on a submission that has been withheld.
    if planned.objection.is_none() || ray.job.record().is_some() {
        out.status.advance(planned.plan.status.phase);
    }
    refusal.or(children::ensure_service(seen, out))
}

/// A fault never ends a job that Ray is running.
fn go_without_guest(seen: &Observed, out: &mut Outcome, fault: &Fault, job: &JobView) -> Option<Verdict> {
    let unsubmitted = guest::wait_out_fault(seen, out, fault, &seen.record.mode)?;
    match job {
        JobView::Found(record) if record.status.is_final() => Some(Verdict::of_result(record)),
        JobView::Lost => Some(Verdict::lost()),
        _ => out.status.job_status.is_none().then_some(unsubmitted),
    }
}

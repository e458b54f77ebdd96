//! Asking Ray about an attempt's job, and what its answers mean.

use std::hash::Hash;

use rayprism_api::guest::{JobRecord, JobView, Ray, SubmitOutcome, Submitter};
use rayprism_api::{Json, Kind, Phase, RayJob, RayJobStatus, validate};

use super::binding::ClusterBinding;
use super::observe::Observed;
use super::outcome::Outcome;
use super::ray::{Answer, RayTask, RayView, Subject, UNNAMED_SESSION};
use crate::config::Config;
use crate::live_cluster::ray_restarts;
use crate::names::fingerprint;
use crate::template::Dashboard;
use crate::time::seconds_after;

/// How long to wait for a fresh answer: a request's deadline, and time for one that was already under way.
const ANSWER_WAIT_SECONDS: u32 = 8;

/// Returns the latest answer about this attempt's job, however old it is.
pub(super) fn last_view<'a>(seen: &Observed<'a>, out: &Outcome) -> Option<&'a RayView> {
    let view = seen.ray?;
    let is_about_attempt =
        view.subject.job_id == out.status.job_id && view.subject.cluster == out.status.ray_cluster_name;
    is_about_attempt.then_some(view)
}

/// Returns the answer to the task that this decision has set, if it has come.
pub(super) fn fresh_view<'a>(seen: &Observed<'a>, out: &Outcome) -> Option<&'a RayView> {
    let epoch = out.task.as_ref()?.epoch;
    last_view(seen, out).filter(|view| view.epoch == epoch)
}

/// Returns where the job stands in Ray. Sets the task that asks Ray, unless the job's result or its loss is known
/// already, or there is no id or no head to ask.
///
/// A change in `milestones` makes earlier answers stale, so that no result rests on an answer that is older than its
/// cause. This returns `None` while it waits for a fresh answer. After `ANSWER_WAIT_SECONDS`, Ray counts as
/// unreachable.
pub(super) fn poll(seen: &Observed, out: &mut Outcome, milestones: &impl Hash) -> Option<JobView> {
    // The time is put back only if the answer is still awaited, so every other return ends the wait.
    let asking_since = out.memory.asking_since.take().unwrap_or(seen.now);
    if let Some(result) = known_result(seen, out) {
        return Some(JobView::Found(result));
    }
    if is_session_gone(seen, out) {
        confirm_head_is_gone(seen, out);
        return Some(JobView::Lost);
    }
    if out.status.job_id.is_empty() {
        return Some(JobView::NotAsked);
    }

    out.task = following_task(seen, out, milestones);
    if out.task.is_none() {
        if out.status.phase != Phase::Running {
            return Some(JobView::NotAsked);
        }
        let silent_since = out.status.job_status_check_failure_start_time.as_ref();
        return Some(JobView::Unreachable(silent_since.map_or(seen.now, |time| time.0)));
    }
    if let Some(view) = fresh_view(seen, out) {
        return Some(interpret(out, view));
    }
    // The wait counts from the first change, since changes may come faster than a hanging dashboard is given up on.
    out.memory.asking_since = Some(asking_since);
    let is_overdue = out
        .actions
        .elapsed_or_requeue(seconds_after(asking_since, ANSWER_WAIT_SECONDS));
    is_overdue.then_some(JobView::Unreachable(asking_since))
}

/// Turns Ray's answer into what the guest is told. A missing job counts as lost if Ray has had it, or if the answer
/// comes from another session than the attempt's.
fn interpret(out: &Outcome, view: &RayView) -> JobView {
    match &view.answer {
        Answer::Silent(_) => JobView::Unreachable(view.since),
        Answer::Given { job: Some(record), .. } => JobView::Found(record.clone()),
        Answer::Given { job: None, session } => {
            let had_job =
                out.status.job_status.is_some() || (view.submit == SubmitOutcome::Accepted && !view.is_id_taken);
            let is_another_session = !out.record.session.is_empty() && out.record.session != *session;
            if had_job || is_another_session {
                JobView::Lost
            } else {
                JobView::NotFound
            }
        }
    }
}

/// If the cache has the cluster but no head, makes the decision conditional on a live read that confirms the last
/// head's absence. The job is about to count as lost, and a cache may lag.
fn confirm_head_is_gone(seen: &Observed, out: &mut Outcome) {
    let Some(cluster) = seen.cluster.live() else { return };
    let last_head = &cluster.resource.status.head.pod_name;
    if cluster.head().is_none() && !last_head.is_empty() {
        out.actions.confirm_absent(seen.named(&Kind::POD, last_head));
    }
}

/// Returns what to ask Ray about the job, if there is a head to ask.
fn following_task(seen: &Observed, out: &Outcome, milestones: &impl Hash) -> Option<RayTask> {
    let cluster = seen.cluster.live()?;
    let head = cluster.head()?;
    let (dashboard, subject) = locate(seen.job, &out.status, &seen.cluster, seen.config)?;
    let head_state = (
        &head.metadata.uid,
        head.metadata.is_deleting(),
        head.is_ready(),
        Json::of(&head.status.container_statuses),
    );

    // On a cluster that others use too, a job under the host's id is someone else's until we have begun to submit.
    let record = &out.record;
    let has_begun = !record.session.is_empty() || !record.objects.is_empty() || out.status.job_status.is_some();
    let may_meet_others_job = record.selected && !record.job_id.is_empty() && !has_begun;
    let started = out.status.start_time.as_ref().map(|time| time.0);
    Some(RayTask {
        dashboard,
        subject,
        epoch: fingerprint(&(milestones, head_state, cluster.resource.status.is_ready())),
        not_before: if may_meet_others_job { started } else { None },
        expects_job: out.status.job_status.is_some_and(|status| !status.is_final()),
        awaits_pod: awaits_pod(seen),
        submit: None,
        stop: false,
    })
}

/// Returns the task that stops the job, if there is a head to ask. No answer from before the stop is fresh.
pub(super) fn stopping_task(seen: &Observed, out: &Outcome, milestones: &impl Hash) -> Option<RayTask> {
    let task = following_task(seen, out, &("stop", milestones))?;
    Some(RayTask { stop: true, ..task })
}

/// Returns whom to ask, and about which job. Returns `None` without a valid job id, or without a head that has a
/// dashboard to call.
pub(super) fn locate(
    job: &RayJob,
    status: &RayJobStatus,
    cluster: &ClusterBinding,
    config: &Config,
) -> Option<(Dashboard, Subject)> {
    if status.job_id.is_empty() || validate::job_id(&status.job_id).is_err() {
        return None;
    }
    let cluster = cluster.live()?;
    let dashboard = cluster.blueprint(config).dashboard(cluster.head()?)?;
    let subject = Subject {
        cluster: cluster.name().to_owned(),
        job_id: status.job_id.clone(),
        owner: job.metadata.uid.clone(),
    };
    Some((dashboard, subject))
}

/// Returns whether the mode submits only through batch Jobs, the guest has made some object, and no Pod of its batch
/// Jobs has got past Pending.
fn awaits_pod(seen: &Observed) -> bool {
    let only_jobs_submit = seen
        .ready_guest()
        .is_some_and(|guest| guest.descriptor().submitters == [Submitter::Job]);
    let mut pods = seen.batch_jobs().flat_map(|job| &job.pods);
    only_jobs_submit && !seen.objects.is_empty() && pods.all(|pod| matches!(&*pod.status.phase, "" | "Pending"))
}

/// Returns how the job ended in Ray, if that is known. A result stands, whatever has happened to the head since.
pub(super) fn known_result(seen: &Observed, out: &Outcome) -> Option<JobRecord> {
    if let Some(result) = last_view(seen, out).and_then(RayView::result) {
        return Some(result.clone());
    }
    let stored = out.status.job_status.filter(|status| status.is_final())?;
    let times = &out.status.ray_job_info;
    Some(JobRecord {
        message: out.status.message.clone(),
        started_at: times.start_time.as_ref().map(|time| time.0),
        ended_at: times.end_time.as_ref().map(|time| time.0),
        ..stored.into()
    })
}

/// Returns what the guest is told of Ray.
pub(super) fn describe(seen: &Observed, out: &Outcome, job: JobView) -> Ray {
    let view = last_view(seen, out);
    let session = if out.record.session.is_empty() {
        view.and_then(RayView::session)
    } else {
        Some(&out.record.session)
    };
    Ray {
        job,
        // A submitter compares the name with Ray's own, so it must not get our stand-in for one.
        session: session.filter(|name| *name != UNNAMED_SESSION).cloned(),
        seen_at: view.map(|view| view.since),
        submit: view.map(|view| view.submit.clone()).unwrap_or_default(),
    }
}

/// Returns whether the head that had the job, or was about to get it, has gone and taken its state along. A
/// fault-tolerant cluster keeps that state for as long as the cluster exists.
pub(super) fn is_session_gone(seen: &Observed, out: &Outcome) -> bool {
    let record = &out.record;
    let may_have_job = !record.session.is_empty() || out.status.job_status.is_some();
    let Some(cluster) = seen.cluster.live() else {
        return may_have_job || (out.status.phase == Phase::Running && !out.status.job_id.is_empty());
    };
    let is_head_alive = cluster.head().is_some_and(|head| {
        let is_same_pod = record.head.is_empty() || record.head == head.metadata.uid;
        let has_restarted = record.head_restarts.is_some_and(|earlier| ray_restarts(head) > earlier);
        is_same_pod && !has_restarted && !head.is_dead()
    });
    may_have_job && !is_head_alive && !cluster.spec().is_fault_tolerant(cluster.metadata())
}

/// Ties the attempt to the Ray session that has just answered, unless it has one. No other session gets its job.
pub(super) fn pin_session(seen: &Observed, out: &mut Outcome) {
    if out.record.session.is_empty()
        && let Some(view) = fresh_view(seen, out)
        && !view.is_id_taken
        && let Some(session) = view.session()
        && let Some(head) = seen.cluster.head()
    {
        out.record.session.clone_from(session);
        out.record.head.clone_from(&head.metadata.uid);
        out.record.head_restarts = (session == UNNAMED_SESSION).then(|| ray_restarts(head));
    }
}

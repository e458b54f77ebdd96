//! Asking Ray about an attempt's job, and what its answers mean.

use std::hash::Hash;

use rayprism_api::guest::{JobRecord, JobView, Ray, SubmitOutcome, Submitter};
use rayprism_api::{Json, Kind, Phase, Pod, RayJob, RayJobStatus, validate};

use super::binding::ClusterBinding;
use super::{Answer, Observed, Outcome, RayTask, RayView, Subject, UNNAMED_SESSION};
use crate::decision::seconds_after;
use crate::names::fingerprint;
use crate::template::Blueprint;
use crate::{Config, Dashboard};

/// How long to wait for a fresh answer: a request's deadline, and time for one that was already under way.
const ANSWER_WAIT_SECONDS: u32 = 8;

/// The latest answer about this attempt's job, however old.
pub(super) fn last_view<'a>(seen: &Observed<'a>, out: &Outcome) -> Option<&'a RayView> {
    seen.ray
        .filter(|view| view.subject.job_id == out.status.job_id && view.subject.cluster == out.status.ray_cluster_name)
}

/// The answer to the task that this decision has set, if it has come.
pub(super) fn fresh_view<'a>(seen: &Observed<'a>, out: &Outcome) -> Option<&'a RayView> {
    last_view(seen, out).filter(|view| out.task.as_ref().is_some_and(|task| task.epoch == view.epoch))
}

/// What to ask Ray about the job, if there is a head to ask. A change in `events` makes earlier answers stale.
pub(super) fn task(seen: &Observed, out: &Outcome, events: &impl Hash, stop: bool) -> Option<RayTask> {
    let (live, head, status, record) = (seen.cluster.live()?, seen.cluster.head()?, &out.status, &out.record);
    let (dashboard, subject) = locate(seen.job, status, &seen.cluster, seen.config)?;
    let head_state = (
        &head.metadata.uid,
        head.metadata.is_deleting(),
        head.is_ready(),
        Json::of(&head.status.container_statuses),
    );
    // The host chose the id for a cluster that others use too, and nothing has been done to submit it.
    let has_begun = !record.session.is_empty() || !record.objects.is_empty() || status.job_status.is_some();
    let is_unsubmitted = record.selected && !record.job_id.is_empty() && !has_begun;
    Some(RayTask {
        dashboard,
        subject,
        epoch: fingerprint(&(events, stop, head_state, live.resource.status.is_ready())),
        not_before: status.start_time.as_ref().map(|time| time.0).filter(|_| is_unsubmitted),
        expects_job: status.job_status.is_some_and(|status| !status.is_final()),
        awaits_pod: awaits_pod(seen),
        submit: None,
        stop,
    })
}

/// Whom to ask, and about which job.
pub(super) fn locate(
    job: &RayJob,
    status: &RayJobStatus,
    cluster: &ClusterBinding,
    config: &Config,
) -> Option<(Dashboard, Subject)> {
    validate::job_id(&status.job_id)
        .ok()
        .filter(|()| !status.job_id.is_empty())?;
    let (live, unreadable) = (cluster.live()?, Default::default());
    let blueprint = Blueprint {
        config,
        metadata: &live.resource.metadata,
        spec: live.spec().unwrap_or(&unreadable),
    };
    let (job_id, owner) = (status.job_id.clone(), job.metadata.uid.clone());
    Some((
        blueprint.dashboard(cluster.head()?)?,
        Subject {
            cluster: blueprint.name().to_owned(),
            job_id,
            owner,
        },
    ))
}

fn awaits_pod(seen: &Observed) -> bool {
    let only_jobs_submit = seen
        .ready_guest()
        .is_some_and(|guest| guest.descriptor().submitters == [Submitter::Job]);
    let mut pods = seen.batch_jobs().flat_map(|job| &job.pods);
    only_jobs_submit && !seen.objects.is_empty() && pods.all(|pod| matches!(&*pod.status.phase, "" | "Pending"))
}

/// How the job ended in Ray, if that is known. A result stands, whatever has happened to the head since.
pub(super) fn known_result(seen: &Observed, out: &Outcome) -> Option<JobRecord> {
    let info = &out.status.ray_job_info;
    let remembered = out
        .status
        .job_status
        .filter(|status| status.is_final())
        .map(|status| JobRecord {
            message: out.status.message.clone(),
            started_at: info.start_time.as_ref().map(|time| time.0),
            ended_at: info.end_time.as_ref().map(|time| time.0),
            ..status.into()
        });
    last_view(seen, out).and_then(RayView::result).cloned().or(remembered)
}

/// What the guest is told of `job`.
pub(super) fn describe(seen: &Observed, out: &Outcome, job: JobView) -> Ray {
    let view = last_view(seen, out);
    let session = Some(&out.record.session)
        .filter(|pinned| !pinned.is_empty())
        .or(view.and_then(RayView::session));
    Ray {
        job,
        // A submitter compares the name with Ray's own.
        session: session.filter(|name| *name != UNNAMED_SESSION).cloned(),
        seen_at: view.map(|view| view.since),
        submit: view.map(|view| view.submit.clone()).unwrap_or_default(),
    }
}

/// Asks Ray, and returns where the job stands, or `None` while an answer from after the last change in `events` is
/// awaited.
pub(super) fn poll(seen: &Observed, out: &mut Outcome, events: &impl Hash) -> Option<JobView> {
    let asking_since = out.memory.asking_since.take().unwrap_or(seen.now);
    if let Some(result) = known_result(seen, out) {
        return Some(JobView::Found(result));
    } else if is_session_gone(seen, out) {
        // The verdict rests on the head's absence.
        let last_head = seen
            .cluster
            .live()
            .filter(|_| seen.cluster.head().is_none())
            .map(|it| &it.resource.status.head);
        if let Some(head) = last_head.filter(|head| !head.pod_name.is_empty()) {
            out.actions
                .confirm_absent(Kind::POD.named(&seen.job.metadata.namespace, &head.pod_name));
        }
        return Some(JobView::Lost);
    } else if out.status.job_id.is_empty() {
        return Some(JobView::NotAsked);
    }
    out.task = task(seen, out, events, false);
    if out.task.is_none() {
        let since = out
            .status
            .job_status_check_failure_start_time
            .as_ref()
            .map_or(seen.now, |time| time.0);
        return Some(if out.status.phase == Phase::Running {
            JobView::Unreachable(since)
        } else {
            JobView::NotAsked
        });
    }
    let Some(view) = fresh_view(seen, out) else {
        // Changes may come faster than a dashboard that hangs is given up on.
        out.memory.asking_since = Some(asking_since);
        let is_overdue = out
            .actions
            .elapsed_or_requeue(seconds_after(asking_since, ANSWER_WAIT_SECONDS));
        return is_overdue.then_some(JobView::Unreachable(asking_since));
    };
    let had_job = out.status.job_status.is_some() || (view.submit == SubmitOutcome::Accepted && !view.is_id_taken);
    let is_another = |session: &str| !out.record.session.is_empty() && out.record.session != session;
    Some(match &view.answer {
        Answer::Silent(_) => JobView::Unreachable(view.since),
        Answer::Given { job: Some(record), .. } => JobView::Found(record.clone()),
        Answer::Given { session, job: None } if had_job || is_another(session) => JobView::Lost,
        Answer::Given { job: None, .. } => JobView::NotFound,
    })
}

/// Whether the head that had the job, or was about to get it, has gone and taken its state along.
pub(super) fn is_session_gone(seen: &Observed, Outcome { record, status, .. }: &Outcome) -> bool {
    let may_have_job = !record.session.is_empty() || status.job_status.is_some();
    let Some(live) = seen.cluster.live() else {
        return may_have_job || (status.phase == Phase::Running && !status.job_id.is_empty());
    };
    let is_the_same = |head: &Pod| {
        let has_restarted = record.head_restarts.is_some_and(|earlier| restarts(head) > earlier);
        (record.head.is_empty() || record.head == head.metadata.uid) && !has_restarted
    };
    may_have_job
        && !seen
            .cluster
            .head()
            .is_some_and(|head| is_the_same(head) && !head.is_dead())
        && !live
            .spec()
            .is_some_and(|spec| spec.is_fault_tolerant(&live.resource.metadata))
}

/// From here on the attempt belongs to this session, and no other gets its job.
pub(super) fn pin_session(seen: &Observed, out: &mut Outcome) {
    let session = fresh_view(seen, out)
        .filter(|view| !view.is_id_taken)
        .and_then(RayView::session);
    if let Some((session, head)) = session
        .zip(seen.cluster.head())
        .filter(|_| out.record.session.is_empty())
    {
        (out.record.session, out.record.head) = (session.clone(), head.metadata.uid.clone());
        out.record.head_restarts = (session == UNNAMED_SESSION).then(|| restarts(head));
    }
}

fn restarts(head: &Pod) -> i32 {
    head.ray_container().map_or(0, |ray| ray.restart_count)
}

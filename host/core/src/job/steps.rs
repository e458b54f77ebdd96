//! The steps by which an attempt ends. A retry, a suspension, a deletion and the clean-up each choose theirs.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::{Ending, EndingCause, JobView, Submitter};
use rayprism_api::job::DeletionPolicy;
use rayprism_api::{Kind, Reason, keys};
use serde_json::{Value, json};

use super::observe::Child;
use super::pin::Pinned;
use super::state::State;
use super::{Answer, Observed, Outcome, RayView, children, follow, guest, logs, objects};
use crate::Effect;
use crate::decision::{after, seconds_after};

/// How long to wait for a guest that may want to hold the teardown. A Python guest compiles in a third of that.
const LOAD_WAIT_SECONDS: u32 = 60;
/// How long a deletion, or a retry on the same cluster, waits for Ray to stop the job.
const STOP_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// Time for a submitter to print the end of the log.
const SUBMITTER_GRACE_SECONDS: u32 = 30;
/// That, and the time that a suspended Job's Pod takes to stop.
const LATE_SUBMISSION_SECONDS: u32 = 90;

pub(super) enum Step<'a> {
    /// Calls the guest until it stops holding the teardown, or its grace period is over. No later step runs meanwhile.
    TeardownHook,
    /// Done once they are gone.
    DeleteObjects(Vec<&'a Child>),
    /// Suspending removes a Job's running Pods, and keeps the Job as evidence.
    SuspendBatchJobs,
    /// Done once Ray has stopped the job, or `is_enough` says so of its answer. A submitter that is still there could
    /// submit after Ray has said that it has no such job.
    StopRayJob {
        has_submitters: bool,
        is_enough: fn(&RayView) -> bool,
    },
    /// For a RayJob that failed while Ray runs the job, or before a submitter got to submit it. Nothing waits for it.
    StopStrayJob,
    /// Done once it is saved, or the time for that is up. Until then no later step deletes or suspends anything.
    SaveLog {
        /// When the cluster would go otherwise, but for the guest's grace period.
        due: Timestamp,
        keeps_tail: bool,
    },
    ShrinkPodGroup,
    /// Done once it is gone. Only the job's own is touched.
    DeleteCluster,
    /// Each policy with its delay in seconds. Of those that are due, the one that deletes most applies.
    ApplyDeletionRules(Vec<(DeletionPolicy, i32)>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    HeldByGuest,
    Waiting,
    Done,
}

/// Runs the steps in order. One that waits does not hold up the next, unless it says so.
pub(super) fn run(seen: &Observed, out: &mut Outcome, ending: Ending, steps: Vec<Step>) -> Progress {
    let (mut is_done, mut is_saving) = (true, false);
    for step in steps {
        match step {
            Step::TeardownHook if run_teardown_hook(seen, out, ending) => return Progress::HeldByGuest,
            Step::TeardownHook => {}
            Step::DeleteObjects(_) | Step::SuspendBatchJobs | Step::DeleteCluster | Step::ApplyDeletionRules(_)
                if is_saving => {}
            Step::DeleteObjects(children) => {
                children
                    .iter()
                    .for_each(|child| objects::delete(seen, out, &child.object));
                is_done &= children.is_empty();
            }
            Step::SuspendBatchJobs => suspend_batch_jobs(seen, out, ending.since),
            Step::StopRayJob {
                has_submitters,
                is_enough,
            } => is_done &= stop_ray_job(seen, out, has_submitters, is_enough),
            Step::StopStrayJob => stop_stray_job(seen, out, ending.since),
            Step::SaveLog { due, keeps_tail } => is_saving = !save_log(seen, out, due, keeps_tail),
            Step::ShrinkPodGroup => _ = children::shrink_pod_group(seen, out),
            Step::DeleteCluster => {
                children::delete_cluster(seen, out);
                is_done &= seen.cluster.owned().is_none();
            }
            Step::ApplyDeletionRules(rules) => apply_deletion_rules(seen, out, ending.since, rules),
        }
    }
    if is_done && !is_saving {
        Progress::Done
    } else {
        Progress::Waiting
    }
}

/// Returns whether the guest asks to keep the cluster.
fn run_teardown_hook(seen: &Observed, out: &mut Outcome, ending: Ending) -> bool {
    let guest = match &seen.guest {
        Some(Pinned::Ready(guest)) => &**guest,
        Some(Pinned::Loading(_)) => {
            let since = *out.memory.loading_since.get_or_insert(seen.now);
            return !out.actions.elapsed_or_requeue(seconds_after(since, LOAD_WAIT_SECONDS));
        }
        Some(Pinned::Unavailable(_)) | None => return false,
    };
    // `since` is cut to the second, and can be edited into the future.
    let is_over = ending.since > seen.now
        || out
            .actions
            .elapsed_or_requeue(after(ending.since, guest.grace_period()));
    if is_over || !seen.cluster.live().is_some_and(|live| live.is_staying()) {
        return false;
    }
    let objects = objects::track(seen, out);
    let last_seen = out
        .status
        .job_status
        .map(|status| follow::known_result(seen, out).unwrap_or(status.into()));
    let ray = follow::describe(seen, out, last_seen.map_or(JobView::NotAsked, JobView::Found));
    match guest::plan(seen, out, guest, (objects, ray, Some(ending))) {
        // Once it no longer holds the teardown, its objects are being deleted, and must not come back.
        Ok(planned) if planned.plan.hold_teardown || out.status.phase.is_final() => {
            guest::apply(seen, out, &planned);
            planned.plan.hold_teardown
        }
        Ok(_) => false,
        Err(fault) => {
            guest::report_fault(out, &fault, &seen.record.mode);
            false
        }
    }
}

/// Asks Ray to stop the job, unless Ray has said that it ended, or there is nobody to ask.
fn ask_to_stop(seen: &Observed, out: &mut Outcome, has_submitters: bool) {
    // Not `jobStatus`, which a guest can set while the driver runs on.
    let has_ended =
        out.status.ray_job_info.end_time.is_some() || follow::last_view(seen, out).and_then(RayView::result).is_some();
    if !has_ended && !out.status.job_id.is_empty() {
        out.task = follow::task(seen, out, &has_submitters, true);
    }
}

fn stop_ray_job(seen: &Observed, out: &mut Outcome, has_submitters: bool, is_enough: fn(&RayView) -> bool) -> bool {
    ask_to_stop(seen, out, has_submitters);
    // From when this process first asked, or one that was down for a while would never ask at all.
    let since = *out.memory.stopping_since.get_or_insert(seen.now);
    let is_stopped = follow::fresh_view(seen, out).is_some_and(|view| view.is_absent() || is_enough(view));
    if out.task.is_none() || (is_stopped && !has_submitters) {
        return true;
    }
    // Unlike a failed attempt's, a suspended one's driver surely still runs, and nothing would stop it later.
    let is_suspension = seen.state == State::Ending(EndingCause::Suspend);
    let patience = if is_suspension {
        seen.config.status_check_timeout
    } else {
        STOP_WAIT
    };
    let is_over = out.actions.elapsed_or_requeue(after(since, patience));
    if is_over && is_suspension && !has_submitters {
        let (id, seconds) = (&out.status.job_id, patience.as_secs());
        out.actions.warn(
            "FailedToStopRayJob",
            format!("Ray has not stopped the job {id} in {seconds} s, so it may run on"),
        );
    }
    is_over
}

fn save_log(seen: &Observed, out: &mut Outcome, due: Timestamp, keeps_tail: bool) -> bool {
    let is_saved = logs::save(seen, out, due..after(due, grace_period(seen)), keeps_tail);
    // The log is whole only once the driver has ended.
    if !is_saved && out.task.is_none() && !out.status.phase.is_final() {
        ask_to_stop(seen, out, false);
    }
    is_saved
}

fn grace_period(seen: &Observed) -> SignedDuration {
    seen.ready_guest().map(|guest| guest.grace_period()).unwrap_or_default()
}

/// For `is_enough`: Ray has taken the request, or cannot be reached.
pub(super) fn is_stop_delivered(view: &RayView) -> bool {
    view.stop_sent || matches!(view.answer, Answer::Silent(_))
}

fn stop_stray_job(seen: &Observed, out: &mut Outcome, ended: Timestamp) {
    let Some(live) = seen.cluster.live().filter(|live| live.is_staying()) else {
        return;
    };
    ask_to_stop(seen, out, true);
    let sidecar_runs = seen.cluster.head().is_some_and(|head| {
        let status = |name: &str| head.status.container_statuses.iter().find(|it| it.name == name);
        head.spec
            .containers
            .iter()
            .skip(1)
            .any(|it| status(&it.name).is_none_or(|it| it.state.terminated.is_none()))
    });
    let has_sidecar = seen.may_submit_by(Submitter::Sidecar) && live.resource.metadata.flag(keys::HEAD_RUNS_ONCE);
    let has_submitter_failed = out.status.reason == Reason::SubmissionFailed.to_string();
    if follow::last_view(seen, out).is_some_and(RayView::is_absent)
        && !(has_sidecar && sidecar_runs)
        && (has_submitter_failed
            || out
                .actions
                .elapsed_or_requeue(seconds_after(ended, LATE_SUBMISSION_SECONDS)))
    {
        out.task = None;
    }
}

fn suspend_batch_jobs(seen: &Observed, out: &mut Outcome, ended: Timestamp) {
    let grace = grace_period(seen);
    for Child { object: job, .. } in seen.batch_jobs().filter(|child| !child.has_ended()) {
        let is_stopping = job.metadata.is_deleting() || job.field::<Value>("spec")["suspend"] == true;
        if !is_stopping
            && out
                .actions
                .elapsed_or_requeue(seconds_after(after(ended, grace), SUBMITTER_GRACE_SECONDS))
        {
            let suspend = Effect::patch(&Kind::JOB, &job.metadata, json!({"spec": {"suspend": true}}));
            out.actions.update(suspend, objects::noun(seen, &Kind::JOB));
        }
    }
}

fn apply_deletion_rules(seen: &Observed, out: &mut Outcome, ended: Timestamp, rules: Vec<(DeletionPolicy, i32)>) {
    let due = rules
        .into_iter()
        .filter(|(_, ttl)| out.actions.elapsed_or_requeue(seconds_after(ended, *ttl)));
    match (
        due.map(|(policy, _)| policy).max(),
        seen.cluster.owned().filter(|own| own.is_staying()),
    ) {
        (Some(DeletionPolicy::DeleteSelf), _) => {
            out.actions
                .delete(Effect::delete(&Kind::RAY_JOB, &seen.job.metadata), "RayJob");
        }
        (Some(DeletionPolicy::DeleteCluster), _) => _ = children::delete_cluster(seen, out),
        (Some(DeletionPolicy::DeleteWorkers), Some(own)) => {
            let mut groups = own.resource.spec.value()["workerGroupSpecs"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            if groups.iter().any(|group| group["suspend"] != true) {
                groups.iter_mut().for_each(|group| group["suspend"] = json!(true));
                let patch = json!({"spec": {"workerGroupSpecs": groups}});
                out.actions.update(
                    Effect::patch(&Kind::RAY_CLUSTER, &own.resource.metadata, patch),
                    "RayCluster",
                );
            }
        }
        _ => {}
    }
}

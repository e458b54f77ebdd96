//! The steps by which an attempt ends. A retry, a suspension, a deletion and the clean-up each choose theirs.
//!
//! A write that fails in one of these steps gets a warning, and the next reconcile tries it again.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::{Ending, EndingCause, Submitter};
use rayprism_api::job::DeletionPolicy;
use rayprism_api::supervision::{ClusterAction, Supervised};
use rayprism_api::{Kind, Pod, Reason, keys};
use serde_json::{Value, json};

use super::observe::{Child, Observed};
use super::outcome::Outcome;
use super::ray::{Answer, RayView};
use super::state::State;
use super::{children, follow, logs, objects, teardown_hook};
use crate::decision::Effect;
use crate::supervision::act_on;
use crate::time::{after, seconds_after};

/// How long a deletion, or a retry on the same cluster, waits for Ray to stop the job.
const STOP_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// How long a submitter gets to print the end of the log.
const SUBMITTER_GRACE_SECONDS: u32 = 30;
/// How long after a job's end a submitter could still submit it: its grace, and the time that its Pod takes to stop.
const LATE_SUBMISSION_SECONDS: u32 = 90;

pub(super) enum Step<'a> {
    /// Calls the guest until it stops holding the teardown, or its grace period is over. No later step runs meanwhile.
    TeardownHook,
    /// Deletes these objects, and is done once they are gone.
    DeleteObjects(Vec<&'a Child>),
    /// Suspends the batch Jobs, which removes their running Pods and keeps the Jobs as evidence.
    SuspendBatchJobs,
    /// Asks Ray to stop the job.
    StopRayJob {
        /// Whether a submitter is still there. It could submit after Ray has said that it has no such job.
        has_submitters: bool,
        until: StopUntil,
    },
    /// Stops the job of a RayJob that has failed while Ray runs it, or before a submitter got to submit it. Nothing
    /// waits for this.
    StopStrayJob,
    /// Saves the log. Until that is done or its time is up, no later step deletes or suspends anything.
    SaveLog {
        /// When the cluster would go otherwise, not counting the guest's grace period.
        due: Timestamp,
        /// Whether the end of the log goes to a ConfigMap.
        keeps_tail: bool,
    },
    ShrinkPodGroup,
    /// Deletes the job's own cluster, and is done once it is gone.
    DeleteCluster,
    /// Suspends or deletes the job's own cluster, as that policy's supervisor has chosen.
    ActOnCluster {
        policy: String,
        action: ClusterAction,
    },
    /// Of the deletions that are due, carries out the one that deletes most.
    ApplyDeletionRules(Vec<Deletion>),
}

/// When [`Step::StopRayJob`] is done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopUntil {
    /// The job has ended in Ray, or Ray has no such job.
    Stopped,
    /// That, or Ray has taken the request, or Ray cannot be reached.
    Delivered,
}

/// What a finished job asks to have deleted, and how long after its end.
pub(super) struct Deletion {
    pub policy: DeletionPolicy,
    pub ttl_seconds: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    HeldByGuest,
    Waiting,
    Done,
}

impl Step<'_> {
    fn may_destroy_log(&self) -> bool {
        matches!(
            self,
            Self::DeleteObjects(_)
                | Self::SuspendBatchJobs
                | Self::DeleteCluster
                | Self::ActOnCluster { .. }
                | Self::ApplyDeletionRules(_)
        )
    }
}

/// Runs the steps in order, and returns `Done` if none of them has anything left to wait for. A step that waits does
/// not hold up the next, unless its description says so.
pub(super) fn run(seen: &Observed, out: &mut Outcome, ending: Ending, steps: Vec<Step>) -> Progress {
    let mut is_done = true;
    let mut is_saving_log = false;
    for step in steps {
        if is_saving_log && step.may_destroy_log() {
            continue;
        }
        match step {
            Step::TeardownHook => {
                if teardown_hook::holds(seen, out, ending) {
                    return Progress::HeldByGuest;
                }
            }
            Step::DeleteObjects(children) => {
                for child in &children {
                    objects::delete(seen, out, &child.object);
                }
                is_done &= children.is_empty();
            }
            Step::SuspendBatchJobs => suspend_batch_jobs(seen, out, ending.since),
            Step::StopRayJob { has_submitters, until } => is_done &= stop_ray_job(seen, out, has_submitters, until),
            Step::StopStrayJob => stop_stray_job(seen, out, ending.since),
            Step::SaveLog { due, keeps_tail } => is_saving_log = !save_log(seen, out, due, keeps_tail),
            Step::ShrinkPodGroup => children::shrink_pod_group(seen, out),
            Step::DeleteCluster => {
                _ = children::delete_cluster(seen, out);
                is_done &= seen.cluster.owned().is_none();
            }
            Step::ActOnCluster { policy, action } => {
                if let Some(own) = seen.cluster.owned_and_staying() {
                    act_on(
                        Supervised::RayCluster,
                        own.metadata(),
                        action,
                        &policy,
                        &mut out.actions,
                    );
                }
            }
            Step::ApplyDeletionRules(deletions) => apply_deletion_rules(seen, out, ending.since, &deletions),
        }
    }
    if is_done && !is_saving_log {
        Progress::Done
    } else {
        Progress::Waiting
    }
}

/// Asks Ray to stop the job, unless Ray has said that the job has ended, or there is no head to ask.
fn ask_to_stop(seen: &Observed, out: &mut Outcome, has_submitters: bool) {
    // `jobStatus` would not do, since a guest can set it while the driver runs on.
    let has_ended =
        out.status.ray_job_info.end_time.is_some() || follow::last_view(seen, out).and_then(RayView::result).is_some();
    if !has_ended && !out.status.job_id.is_empty() {
        // An answer from while there were submitters is stale once they are gone.
        out.task = follow::stopping_task(seen, out, &has_submitters);
    }
}

/// Asks Ray to stop the job, and returns whether the wait is over: there is nothing to stop or no head to ask, `until`
/// is met and no submitter is left, or the time is up. Warns if a suspension gives up on Ray.
fn stop_ray_job(seen: &Observed, out: &mut Outcome, has_submitters: bool, until: StopUntil) -> bool {
    ask_to_stop(seen, out, has_submitters);
    // The wait counts from when this process first asked, or one that was down for a while would never ask at all.
    let since = *out.memory.stopping_since.get_or_insert(seen.now);
    let is_stopped = follow::fresh_view(seen, out).is_some_and(|view| {
        let is_delivered = view.stop_sent || matches!(view.answer, Answer::Silent(_));
        view.is_absent() || (until == StopUntil::Delivered && is_delivered)
    });
    // A job that has ended in Ray is covered here, since `ask_to_stop` sets no task for it.
    if out.task.is_none() || (is_stopped && !has_submitters) {
        return true;
    }

    // Unlike a failed attempt's driver, a suspended one's surely still runs, and nothing would stop it later.
    let is_suspension = seen.state == State::Ending(EndingCause::Suspend);
    let timeout = if is_suspension {
        seen.config.status_check_timeout
    } else {
        STOP_WAIT
    };
    let has_timed_out = out.actions.elapsed_or_requeue(after(since, timeout));
    if has_timed_out && is_suspension && !has_submitters {
        let id = &out.status.job_id;
        let message = format!(
            "Ray has not stopped the job {id} in {} s, so it may run on",
            timeout.as_secs()
        );
        out.actions.warn("FailedToStopRayJob", message);
    }
    has_timed_out
}

/// Has the log saved, and returns whether that is done or given up on. Meanwhile, unless the RayJob has finished, Ray
/// is asked to stop the job.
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

/// Keeps asking Ray to stop the job of a RayJob that failed at `ended`. The asking ends when the job has ended in Ray,
/// or when Ray has no such job and no submitter can submit it any more.
fn stop_stray_job(seen: &Observed, out: &mut Outcome, ended: Timestamp) {
    let Some(cluster) = seen.cluster.staying() else { return };
    ask_to_stop(seen, out, true);

    let is_absent = follow::last_view(seen, out).is_some_and(RayView::is_absent);
    let has_sidecar = seen.may_submit_by(Submitter::Sidecar) && cluster.metadata().flag(keys::HEAD_RUNS_ONCE);
    if !is_absent || (has_sidecar && cluster.head().is_some_and(|head| has_running_sidecar(seen, head))) {
        return;
    }
    let has_submitter_failed = out.status.reason == Reason::SubmissionFailed.to_string();
    if has_submitter_failed
        || out
            .actions
            .elapsed_or_requeue(seconds_after(ended, LATE_SUBMISSION_SECONDS))
    {
        out.task = None;
    }
}

/// Returns whether a container of the head that may submit the job has yet to end. Ray's own comes first, and is none.
fn has_running_sidecar(seen: &Observed, head: &Pod) -> bool {
    let may_submit = |name: &str| {
        seen.ready_guest()
            .is_none_or(|guest| guest.descriptor().may_be_sidecar(name))
    };
    let beside_ray = head.spec.containers.iter().skip(1);
    beside_ray
        .filter(|container| may_submit(&container.name))
        .any(|sidecar| {
            let status = head
                .status
                .container_statuses
                .iter()
                .find(|status| status.name == sidecar.name);
            status.is_none_or(|status| status.state.terminated.is_none())
        })
}

/// Suspends each batch Job that still runs, once the guest's grace period and then the submitter's have passed since
/// `ended`.
fn suspend_batch_jobs(seen: &Observed, out: &mut Outcome, ended: Timestamp) {
    let due = seconds_after(after(ended, grace_period(seen)), SUBMITTER_GRACE_SECONDS);
    for child in seen.batch_jobs().filter(|child| !child.has_ended()) {
        let job = &child.object;
        let is_stopping = job.metadata.is_deleting() || job.field::<Value>("spec")["suspend"] == true;
        if !is_stopping && out.actions.elapsed_or_requeue(due) {
            let suspend = Effect::patch(&Kind::JOB, &job.metadata, json!({"spec": {"suspend": true}}));
            _ = out.actions.update(suspend, objects::noun(seen, &Kind::JOB));
        }
    }
}

/// Of the deletions whose time to live has passed since `ended`, carries out the one that deletes most. Asks for a
/// reconcile when the next is due.
fn apply_deletion_rules(seen: &Observed, out: &mut Outcome, ended: Timestamp, deletions: &[Deletion]) {
    let mut strongest = DeletionPolicy::DeleteNone;
    for deletion in deletions {
        if out
            .actions
            .elapsed_or_requeue(seconds_after(ended, deletion.ttl_seconds))
        {
            strongest = strongest.max(deletion.policy);
        }
    }
    // The job stays until its calls have been answered, and its cluster does not wait for them.
    if strongest == DeletionPolicy::DeleteSelf && out.supervision.is_busy() {
        strongest = DeletionPolicy::DeleteCluster;
    }
    match strongest {
        DeletionPolicy::DeleteSelf => {
            _ = out
                .actions
                .delete(Effect::delete(&Kind::RAY_JOB, &seen.job.metadata), "RayJob");
        }
        DeletionPolicy::DeleteCluster => _ = children::delete_cluster(seen, out),
        DeletionPolicy::DeleteWorkers => suspend_worker_groups(seen, out),
        DeletionPolicy::DeleteNone => {}
    }
}

/// Removes the workers of the job's own cluster, by setting `suspend` on each of its groups.
fn suspend_worker_groups(seen: &Observed, out: &mut Outcome) {
    let Some(own) = seen.cluster.owned_and_staying() else {
        return;
    };
    let mut groups = own.resource.spec.value()["workerGroupSpecs"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    if groups.iter().all(|group| group["suspend"] == true) {
        return;
    }
    for group in &mut groups {
        group["suspend"] = json!(true);
    }
    let patch = json!({"spec": {"workerGroupSpecs": groups}});
    _ = out
        .actions
        .update(Effect::patch(&Kind::RAY_CLUSTER, own.metadata(), patch), "RayCluster");
}

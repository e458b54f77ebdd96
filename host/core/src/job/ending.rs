//! Taking an attempt down, for a retry, a suspension or the job's deletion.

use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::{Ending, EndingCause, Submitter};
use rayprism_api::{Kind, ObjectRef};

use super::observe::Observed;
use super::outcome::Outcome;
use super::steps::{self, Progress, Step, StopUntil};
use super::{causes, children, pending, supervisors};
use crate::time::seconds_after;

/// Objects usually go sooner than this, and until then the job's message says why the attempt ended.
const QUIET_REMOVAL_SECONDS: u32 = 5;
/// The record travels with every write of the job, so it keeps only so many ids.
const REMEMBERED_JOB_IDS: usize = 10;

/// Takes the attempt down for a retry or a suspension, over as many decisions as that needs. If it is slow, the job's
/// message says what it waits for. The decision that finishes a retry's teardown also tries to start the next attempt.
pub(super) fn tear_down(seen: &Observed, out: &mut Outcome, cause: EndingCause) {
    // The memory stands in for a record that cannot be saved.
    let first_seen = *out.memory.ending_since.get_or_insert(whole_seconds(seen.now).0);
    let since = *out.record.ended.get_or_insert(first_seen);
    let keeps_cluster = keeps_cluster(seen, out, cause);
    let deletes_cluster = seen.cluster.owned().is_some() && !keeps_cluster;

    // After a suspension the id may be used again, unless the cluster that has its job stays.
    if cause == EndingCause::Retry || seen.cluster.is_selected() {
        spend_users_job_id(out);
    }

    let objects = seen.attempts_objects();
    let mut steps = vec![Step::TeardownHook];
    if !deletes_cluster && seen.cluster.live().is_some() {
        steps.push(Step::StopRayJob {
            has_submitters: !objects.is_empty(),
            until: StopUntil::Stopped,
        });
    }
    // Even a cluster that stays does not say which of its jobs was this attempt's. The log is saved before the objects
    // go, since a submitter has the only copy if the head is lost.
    steps.push(Step::SaveLog {
        due: since,
        keeps_tail: true,
    });
    steps.push(Step::DeleteObjects(objects));
    if deletes_cluster {
        steps.push(Step::DeleteCluster);
    }

    match steps::run(seen, out, Ending { cause, since }, steps) {
        Progress::HeldByGuest => {}
        Progress::Waiting => {
            let is_slow = out
                .actions
                .elapsed_or_requeue(seconds_after(since, QUIET_REMOVAL_SECONDS));
            if is_slow && let Some(cause) = causes::of_teardown(seen, out, deletes_cluster) {
                out.status.set_cause(&cause);
            }
        }
        Progress::Done => {
            close_attempt(seen, out, keeps_cluster);
            if cause == EndingCause::Retry {
                pending::start(seen, out);
            }
        }
    }
}

/// Returns whether the job's own cluster is kept for the next attempt. The guest must have asked for that, and the
/// retry must follow at once, in the same mode.
fn keeps_cluster(seen: &Observed, out: &Outcome, cause: EndingCause) -> bool {
    let spec = seen.spec();
    let next_attempt_follows = cause == EndingCause::Retry && !spec.suspend && seen.checked.violations.is_empty();
    out.record.keep_cluster
        && next_attempt_follows
        && spec.submission_mode == out.record.mode
        && seen.cluster.owned_and_staying().is_some()
}

/// Remembers an id that the user gave to this attempt, so that no later attempt follows the same job in Ray.
fn spend_users_job_id(out: &mut Outcome) {
    let id = &out.status.job_id;
    let is_users = out.record.job_id.is_empty() && !id.is_empty();
    let spent = &mut out.record.spent_job_ids;
    if is_users && !spent.contains(id) {
        spent.push(id.clone());
        spent.drain(..spent.len().saturating_sub(REMEMBERED_JOB_IDS));
    }
}

/// Clears the attempt from the status, which moves the job to New or Suspended, and shrinks its PodGroup. The decision
/// is conditional on live reads, which confirm that the last plan's objects and a missing cluster are gone.
fn close_attempt(seen: &Observed, out: &mut Outcome, keeps_cluster: bool) {
    if seen.cluster.live().is_none() && !out.status.ray_cluster_name.is_empty() {
        out.actions
            .confirm_absent(seen.named(&Kind::RAY_CLUSTER, &out.status.ray_cluster_name));
    }
    // Whichever of the guest's objects are still in the cache outlive the attempt.
    let is_lasting = |object: &ObjectRef| seen.objects.iter().any(|child| child.object.reference() == *object);
    for object in out.memory.planned.drain(..).filter(|object| !is_lasting(object)) {
        out.actions.confirm_absent(object);
    }
    children::shrink_pod_group(seen, out);
    out.status.reset();
    if !keeps_cluster {
        out.status.forget_cluster();
    }
    out.task = None;
    out.memory.stopping_since = None;
    out.memory.mode = None;
}

/// Removes a deleted job's finalizer, once the guest lets go, Ray has been told to stop the job, the log is in the
/// store, if there is one, and its guests' calls have been answered. Each of these waits has a time limit.
///
/// The job's children go with it, but a selected cluster stays, and would run the job on. So there the submitters are
/// deleted too, before they can submit.
pub(super) fn finalize_deletion(seen: &Observed, out: &mut Outcome) {
    let since = seen
        .job
        .metadata
        .deletion_timestamp
        .as_ref()
        .map_or(seen.now, |time| time.0);
    let ending = Ending {
        cause: EndingCause::Deletion,
        since,
    };
    if steps::run(seen, out, ending, vec![Step::TeardownHook]) == Progress::HeldByGuest {
        return;
    }

    let could_submit = out.status.phase.is_active() && seen.cluster.is_selected() && seen.may_submit_by(Submitter::Job);
    let submitters = if could_submit {
        seen.batch_jobs().collect()
    } else {
        Vec::new()
    };
    let stop = Step::StopRayJob {
        has_submitters: !submitters.is_empty(),
        until: StopUntil::Delivered,
    };
    let is_stopped = steps::run(seen, out, ending, vec![stop]) == Progress::Done;

    // A job that ended under KubeRay has no attempt to name its log after. A ConfigMap would go with the job.
    let has_attempt = out.record.number > 0;
    let save_log = Step::SaveLog {
        due: since,
        keeps_tail: false,
    };
    if has_attempt && steps::run(seen, out, ending, vec![save_log]) != Progress::Done {
        return;
    }
    // The result is not needed: while there are submitters, `is_stopped` is false until the wait for Ray times out.
    steps::run(seen, out, ending, vec![Step::DeleteObjects(submitters)]);
    if !is_stopped {
        return;
    }
    out.task = None;
    supervisors::supervise(seen, out);
    if out
        .supervision
        .delays_deletion(&supervisors::scene(seen), &mut out.actions)
    {
        // The cluster would go only with the job, and must not wait for a call.
        _ = children::delete_cluster(seen, out);
    } else {
        out.holds_finalizer = false;
    }
}

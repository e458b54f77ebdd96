//! Taking an attempt down, for a retry, a suspension or the job's deletion.

use rayprism_api::Kind;
use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::{Ending, EndingCause, Submitter};

use super::steps::{self, Progress, Step};
use super::{Observed, Outcome, blockers, children, pending};
use crate::decision::seconds_after;

/// Objects usually go sooner, and until then the message says why the attempt ended.
const QUIET_REMOVAL_SECONDS: u32 = 5;
/// The record travels with every write of the job.
const REMEMBERED_JOB_IDS: usize = 10;

pub(super) fn tear_down(seen: &Observed, out: &mut Outcome, cause: EndingCause) {
    // The memory stands in for a record that cannot be saved.
    let first_seen = *out.memory.ending_since.get_or_insert(whole_seconds(seen.now).0);
    let since = *out.record.ended.get_or_insert(first_seen);
    let (spec, own) = (seen.spec(), seen.cluster.owned());
    let goes_on = cause == EndingCause::Retry && !spec.suspend && seen.checked.violations.is_empty();
    let keeps_cluster = out.record.keep_cluster
        && goes_on
        && spec.submission_mode == out.record.mode
        && own.is_some_and(|own| own.is_staying());

    // After a suspension the id may be used again, unless the cluster that has its job stays.
    if cause == EndingCause::Retry || seen.cluster.is_selected() {
        spend_users_job_id(out);
    }

    let deletes_cluster = own.is_some() && !keeps_cluster;
    let mut steps = vec![Step::TeardownHook];
    if !deletes_cluster && seen.cluster.live().is_some() {
        steps.push(Step::StopRayJob {
            has_submitters: !seen.objects.is_empty(),
            is_enough: |_| false,
        });
    }
    // Even a cluster that stays does not say which of its jobs was this attempt's. The log is saved before the objects
    // go, since a submitter has the only copy if the head is lost.
    steps.push(Step::SaveLog {
        due: since,
        keeps_tail: true,
    });
    steps.push(Step::DeleteObjects(seen.objects.iter().collect()));
    if deletes_cluster {
        steps.push(Step::DeleteCluster);
    }
    match steps::run(seen, out, Ending { cause, since }, steps) {
        Progress::HeldByGuest => {}
        Progress::Waiting => {
            let is_slow = out
                .actions
                .elapsed_or_requeue(seconds_after(since, QUIET_REMOVAL_SECONDS));
            let cause = blockers::of_removal(seen, !keeps_cluster).or_else(|| blockers::of_ending_in_ray(out));
            cause.filter(|_| is_slow).inspect(|cause| out.status.say(cause));
        }
        Progress::Done => {
            close_attempt(seen, out, keeps_cluster);
            if cause == EndingCause::Retry {
                pending::start(seen, out);
            }
        }
    }
}

fn spend_users_job_id(Outcome { record, status, .. }: &mut Outcome) {
    let spent = &mut record.spent_job_ids;
    if record.job_id.is_empty() && !status.job_id.is_empty() && !spent.contains(&status.job_id) {
        spent.push(status.job_id.clone());
        spent.drain(..spent.len().saturating_sub(REMEMBERED_JOB_IDS));
    }
}

fn close_attempt(seen: &Observed, out: &mut Outcome, keeps_cluster: bool) {
    if seen.cluster.live().is_none() && !out.status.ray_cluster_name.is_empty() {
        out.actions
            .confirm_absent(Kind::RAY_CLUSTER.named(&seen.job.metadata.namespace, &out.status.ray_cluster_name));
    }
    out.memory
        .planned
        .drain(..)
        .for_each(|target| out.actions.confirm_absent(target));
    children::shrink_pod_group(seen, out);
    out.status.reset();
    if !keeps_cluster {
        out.status.forget_cluster();
    }
    (out.task, out.memory.stopping_since, out.memory.mode) = (None, None, None);
}

/// The job's children go with it, but a selected cluster would run it on, and the store is to have its log.
pub(super) fn finalize_deletion(seen: &Observed, out: &mut Outcome) {
    let since = seen
        .job
        .metadata
        .deletion_timestamp
        .as_ref()
        .map_or(seen.now, |time| time.0);
    let could_submit = out.status.phase.is_active() && seen.cluster.is_selected() && seen.may_submit_by(Submitter::Job);
    let submitters: Vec<_> = seen.batch_jobs().filter(|_| could_submit).collect();
    let stop = Step::StopRayJob {
        has_submitters: !submitters.is_empty(),
        is_enough: steps::is_stop_delivered,
    };
    let ending = Ending {
        cause: EndingCause::Deletion,
        since,
    };
    if steps::run(seen, out, ending, vec![Step::TeardownHook]) == Progress::HeldByGuest {
        return;
    }
    let is_stopped = steps::run(seen, out, ending, vec![stop]) == Progress::Done;
    // A ConfigMap would go with the job. A job that ended under KubeRay has no attempt to name its log after.
    let save_log = vec![Step::SaveLog {
        due: since,
        keeps_tail: false,
    }];
    if out.record.number > 0 && steps::run(seen, out, ending, save_log) != Progress::Done {
        return;
    }
    // The wait for the submitters is part of the wait for Ray, and has its deadline.
    steps::run(seen, out, ending, vec![Step::DeleteObjects(submitters)]);
    if is_stopped {
        out.holds_finalizer = false;
        out.task = None;
    }
}

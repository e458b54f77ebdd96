//! After Complete or Failed: stopping what still runs, and deleting what the job asks to have deleted.

use jiff::Timestamp;
use rayprism_api::guest::{Ending, EndingCause, JobIdSource};
use rayprism_api::job::DeletionPolicy;
use rayprism_api::policy::Lifecycle;
use rayprism_api::{AttemptRecord, JobStatus, Phase, Reason};

use super::observe::Child;
use super::steps::{self, Step};
use super::{Observed, Outcome, logs, policies};
use crate::decision::seconds_after;

/// A user's `ray job submit` follows the log for up to 6 s after the job's end, and fails if the head goes first.
const USERS_CLIENT_SECONDS: i32 = 10;

pub(super) fn clean_up(seen: &Observed, out: &mut Outcome) {
    let (metadata, status) = (&seen.job.metadata, &seen.job.status);
    let since = status
        .end_time
        .as_ref()
        .or(metadata.creation_timestamp.as_ref())
        .map_or(seen.now, |time| time.0);
    let timed_out = [Reason::DeadlineExceeded, Reason::PreRunningDeadlineExceeded].map(|reason| reason.to_string());
    let cause = if timed_out.contains(&status.reason) {
        EndingCause::Deadline
    } else {
        EndingCause::Finished
    };

    policies::review_edit(seen, out);
    let (mut steps, mut rules) = (Vec::new(), deletion_rules(seen, out));
    if seen
        .ready_guest()
        .is_some_and(|guest| guest.descriptor().job_id == JobIdSource::User)
    {
        rules
            .iter_mut()
            .for_each(|(_, ttl)| *ttl = USERS_CLIENT_SECONDS.max(*ttl));
    }
    // A job that ended under KubeRay has no guest, and gets only the clean-up that it asked for.
    if seen.guest.is_some() {
        steps.extend((status.phase == Phase::Failed).then_some(Step::StopStrayJob));
        steps.push(Step::TeardownHook);
        steps.extend(save_log(seen, out, since, &rules));
        steps.push(Step::SuspendBatchJobs);
    }
    steps.extend([Step::ShrinkPodGroup, Step::ApplyDeletionRules(rules)]);
    steps::run(seen, out, Ending { cause, since }, steps);
}

/// The log is saved at once, and not when a rule is due: the head may not last that long.
fn save_log(
    seen: &Observed,
    out: &Outcome,
    ended: Timestamp,
    rules: &[(DeletionPolicy, i32)],
) -> Option<Step<'static>> {
    let deletions = || rules.iter().filter(|(policy, _)| *policy != DeletionPolicy::DeleteNone);
    let due = match deletions().map(|(_, ttl)| seconds_after(ended, *ttl)).min() {
        Some(due) => due,
        None => Some(seconds_after(ended, logs::LATE_SAVING_SECONDS))
            .filter(|last| seen.now < *last || seen.memory.saving_since.is_some())?,
    };
    // A ConfigMap would go with the job.
    let outlasts_cluster =
        seen.cluster.owned().is_some() && deletions().any(|(it, _)| *it != DeletionPolicy::DeleteSelf);
    let would_be_lost = outlasts_cluster && !logs::is_kept_by_submitter(seen);
    // A head or a submitter's Pod that stays can still go with its node. That risk is taken only for a short job that
    // has succeeded, so that a burst of those costs no writes.
    let is_valuable = out.status.phase == Phase::Failed || logs::is_long(seen, out);
    let goes_at_once = rules.contains(&(DeletionPolicy::DeleteSelf, 0));
    Some(Step::SaveLog {
        due,
        keeps_tail: would_be_lost || (is_valuable && !goes_at_once),
    })
}

/// Whether there is nothing that could run on, and no edit that a policy holds back.
pub(super) fn has_nothing_left(seen: &Observed, record: &AttemptRecord) -> bool {
    let has_cluster = seen.cluster.is_selected() || seen.cluster.live().is_some_and(|live| live.is_staying());
    let is_as_admitted = record
        .admitted
        .as_ref()
        .is_none_or(|it| it.authored == Lifecycle::of(seen.spec()));
    !has_cluster && is_as_admitted && seen.batch_jobs().all(Child::has_ended)
}

/// Each policy that applies to this result, with its delay in seconds.
fn deletion_rules(seen: &Observed, out: &Outcome) -> Vec<(DeletionPolicy, i32)> {
    let (spec, status) = (seen.spec(), &seen.job.status);
    let Lifecycle {
        shutdown_after_job_finishes,
        ttl_seconds_after_finished: ttl,
        ..
    } = out.record.lifecycle(spec);
    let Some(strategy) = spec
        .deletion_strategy
        .as_ref()
        .filter(|_| seen.config.gates.deletion_policy)
    else {
        let selects = seen.cluster.is_selected() || spec.selected_cluster() == Some(&status.ray_cluster_name);
        let whole_job = seen.config.delete_job_after_finish && !selects;
        let policy = if whole_job {
            DeletionPolicy::DeleteSelf
        } else {
            DeletionPolicy::DeleteCluster
        };
        return Vec::from_iter(shutdown_after_job_finishes.then_some((policy, ttl)));
    };
    let choice = match status.job_status {
        Some(JobStatus::Succeeded) => strategy.on_success.as_ref(),
        Some(JobStatus::Failed) => strategy.on_failure.as_ref(),
        _ => None,
    };
    let rules = strategy.deletion_rules.iter().filter(|rule| {
        rule.condition
            .job_status
            .is_some_and(|wanted| status.job_status == Some(wanted))
            || rule.condition.job_deployment_status == Some(status.phase)
    });
    let chosen = choice.and_then(|choice| choice.policy).map(|policy| (policy, ttl));
    rules
        .map(|rule| (rule.policy, rule.condition.ttl_seconds))
        .chain(chosen)
        .collect()
}

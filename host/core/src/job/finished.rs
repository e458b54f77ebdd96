//! After Complete or Failed: stopping what still runs, and deleting what the job asks to have deleted.

use jiff::Timestamp;
use rayprism_api::guest::{Ending, EndingCause};
use rayprism_api::job::DeletionPolicy;
use rayprism_api::policy::Lifecycle;
use rayprism_api::{AttemptRecord, JobStatus, Phase, Reason};

use super::observe::{Child, Observed};
use super::outcome::Outcome;
use super::steps::{self, Deletion, Step};
use super::{logs, policies, supervisors};
use crate::time::seconds_after;

/// Makes one decision for a finished job: stops what still runs, calls the teardown hook, saves the log, and carries
/// out the deletions that are due.
pub(super) fn clean_up(seen: &Observed, out: &mut Outcome) {
    let status = &seen.job.status;
    let ended = status
        .end_time
        .as_ref()
        .or(seen.job.metadata.creation_timestamp.as_ref());
    let since = ended.map_or(seen.now, |time| time.0);
    let deadline_reasons = [Reason::DeadlineExceeded, Reason::PreRunningDeadlineExceeded];
    let has_timed_out = deadline_reasons
        .iter()
        .any(|reason| reason.to_string() == status.reason);
    let cause = if has_timed_out {
        EndingCause::Deadline
    } else {
        EndingCause::Finished
    };

    // This comes first, since a job is not deleted while it has a call to make.
    supervisors::supervise(seen, out);
    policies::check_lifecycle_edit(seen, out);
    let mut deletions = deletions(seen, out);
    if let Some(guest) = seen.ready_guest() {
        let min_ttl = guest.descriptor().min_ttl_seconds().cast_signed();
        for deletion in &mut deletions {
            deletion.ttl_seconds = deletion.ttl_seconds.max(min_ttl);
        }
    }

    let mut steps = Vec::new();
    // A job that ended under KubeRay has no guest, and gets only the clean-up that it asked for.
    if seen.guest.is_some() {
        if status.phase == Phase::Failed {
            steps.push(Step::StopStrayJob);
        }
        steps.push(Step::TeardownHook);
        steps.extend(save_log(seen, out, since, &deletions));
        steps.push(Step::SuspendBatchJobs);
    }
    steps.push(Step::ShrinkPodGroup);
    if let Some((policy, action)) = out.cluster_action.take() {
        steps.push(Step::ActOnCluster { policy, action });
    }
    steps.push(Step::ApplyDeletionRules(deletions));
    steps::run(seen, out, Ending { cause, since }, steps);
}

/// Returns the step that saves the log, or `None` if no deletion waits for it and it is too late to begin. The step
/// saves at once, since the head may not last until a deletion. Its `due` only sets the time limit.
fn save_log(seen: &Observed, out: &Outcome, ended: Timestamp, deletions: &[Deletion]) -> Option<Step<'static>> {
    if out.cluster_action.is_some() {
        return Some(Step::SaveLog {
            due: ended,
            keeps_tail: true,
        });
    }
    let deletions: Vec<_> = deletions
        .iter()
        .filter(|deletion| deletion.policy != DeletionPolicy::DeleteNone)
        .collect();
    let due = match deletions.iter().map(|deletion| deletion.ttl_seconds).min() {
        Some(first_ttl) => seconds_after(ended, first_ttl),
        None => {
            let last_chance = seconds_after(ended, logs::LATE_SAVING_SECONDS);
            if seen.now >= last_chance && seen.memory.saving_since.is_none() {
                return None;
            }
            last_chance
        }
    };

    // The end of the log goes into a ConfigMap, which is of use only for as long as the job exists.
    let deletes_job = |deletion: &&Deletion| deletion.policy == DeletionPolicy::DeleteSelf;
    let job_outlasts_cluster = seen.cluster.owned().is_some() && !deletions.iter().all(deletes_job);
    let job_goes_at_once = deletions
        .iter()
        .any(|deletion| deletes_job(deletion) && deletion.ttl_seconds == 0);
    let would_be_lost = job_outlasts_cluster && !logs::is_kept_by_submitter(seen);
    // A head or a submitter's Pod that stays can still go with its node. That risk is taken only for a short job that
    // has succeeded, so that a burst of such jobs costs no writes.
    let is_valuable = out.status.phase == Phase::Failed || logs::is_long(seen, out);
    Some(Step::SaveLog {
        due,
        keeps_tail: would_be_lost || (is_valuable && !job_goes_at_once),
    })
}

/// Returns whether nothing of the job could run on, and no edit to its deadlines or clean-up has yet to be admitted.
/// This is never so for a job on a selected cluster.
pub(super) fn has_nothing_left(seen: &Observed, record: &AttemptRecord) -> bool {
    let has_cluster = seen.cluster.is_selected() || seen.cluster.staying().is_some();
    let is_as_admitted = record
        .admitted
        .as_ref()
        .is_none_or(|admitted| admitted.authored == Lifecycle::of(seen.spec()));
    !has_cluster && is_as_admitted && seen.batch_jobs().all(Child::has_ended)
}

/// Returns the deletions that the job asks for after its result, whether or not they are due. They come from
/// `deletionStrategy` if the job has one and its feature gate is on, and otherwise from `shutdownAfterJobFinishes`.
fn deletions(seen: &Observed, out: &Outcome) -> Vec<Deletion> {
    let status = &seen.job.status;
    let lifecycle = out.record.lifecycle(seen.spec());
    let strategy = match &seen.spec().deletion_strategy {
        Some(strategy) if seen.config.gates.deletion_policy => strategy,
        _ => return shutdown(seen, lifecycle).into_iter().collect(),
    };

    let mut deletions = Vec::new();
    for rule in &strategy.deletion_rules {
        let condition = &rule.condition;
        let matches_job_status = condition.job_status.is_some() && condition.job_status == status.job_status;
        if matches_job_status || condition.job_deployment_status == Some(status.phase) {
            deletions.push(Deletion {
                policy: rule.policy,
                ttl_seconds: condition.ttl_seconds,
            });
        }
    }
    let by_result = match status.job_status {
        Some(JobStatus::Succeeded) => strategy.on_success.as_ref(),
        Some(JobStatus::Failed) => strategy.on_failure.as_ref(),
        _ => None,
    };
    if let Some(policy) = by_result.and_then(|choice| choice.policy) {
        deletions.push(Deletion {
            policy,
            ttl_seconds: lifecycle.ttl_seconds_after_finished,
        });
    }
    deletions
}

/// Returns the deletion that `shutdownAfterJobFinishes` asks for: that of the cluster, or of the whole job if the
/// operator is so configured and the job selects no cluster.
fn shutdown(seen: &Observed, lifecycle: Lifecycle) -> Option<Deletion> {
    if !lifecycle.shutdown_after_job_finishes {
        return None;
    }
    let is_named_by_selector = seen.spec().selected_cluster() == Some(&seen.job.status.ray_cluster_name);
    let selects_cluster = seen.cluster.is_selected() || is_named_by_selector;
    let policy = if seen.config.delete_job_after_finish && !selects_cluster {
        DeletionPolicy::DeleteSelf
    } else {
        DeletionPolicy::DeleteCluster
    };
    Some(Deletion {
        policy,
        ttl_seconds: lifecycle.ttl_seconds_after_finished,
    })
}

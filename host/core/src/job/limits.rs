//! The host's time limits on an attempt. Each returns the attempt's result once its time is up, and otherwise asks
//! for a reconcile then.

use jiff::Timestamp;
use rayprism_api::guest::JobRecord;
use rayprism_api::{Phase, Reason};

use super::attempt_result::AttemptResult;
use super::causes;
use super::follow::last_view;
use super::observe::Observed;
use super::outcome::Outcome;
use super::ray::Answer;
use crate::cause::{Cause, CauseKind};
use crate::time::{after, seconds_after};

/// Checks `activeDeadlineSeconds` and `preRunningDeadlineSeconds`, which both count from `started`. A value that is not
/// positive is no deadline. Only a failure by the second may be retried.
pub(super) fn deadlines(seen: &Observed, out: &mut Outcome, started: Timestamp) -> Option<AttemptResult> {
    let lifecycle = out.record.lifecycle(seen.spec());
    let mut has_passed = |seconds: i32| seconds > 0 && out.actions.elapsed_or_requeue(seconds_after(started, seconds));

    if let Some(seconds) = lifecycle.active_deadline_seconds
        && has_passed(seconds)
    {
        let message = format!("The job did not finish within activeDeadlineSeconds ({seconds}).");
        let cause = CauseKind::Unknown.because(message);
        return Some(AttemptResult::failure(Reason::DeadlineExceeded, cause).without_retry());
    }
    if let Some(seconds) = lifecycle.pre_running_deadline_seconds
        && out.status.phase != Phase::Running
        && has_passed(seconds)
    {
        let waited_for = Cause::from_status(&seen.job.status.message);
        let message = format!("The job did not start within preRunningDeadlineSeconds ({seconds}). {waited_for}");
        let cause = waited_for.kind.because(message.trim_end());
        return Some(AttemptResult::failure(Reason::PreRunningDeadlineExceeded, cause));
    }
    None
}

/// Fails the attempt for good once Ray has not answered for `status_check_timeout`. While Ray is silent, sets the job's
/// message to say why.
pub(super) fn silence(seen: &Observed, out: &mut Outcome) -> Option<AttemptResult> {
    let since = out.status.job_status_check_failure_start_time.as_ref()?.0;
    let cause = cause_of_silence(seen, out);
    out.status.set_cause(&cause.in_context("Ray does not answer: "));

    let timeout = seen.config.status_check_timeout;
    if !out.actions.elapsed_or_requeue(after(since, timeout)) {
        return None;
    }
    let cause = cause.in_context(format_args!("Ray has not answered for {} s: ", timeout.as_secs()));
    Some(AttemptResult::failure(Reason::JobStatusCheckTimeoutExceeded, cause).without_retry())
}

fn cause_of_silence(seen: &Observed, out: &Outcome) -> Cause {
    if out.task.is_none() {
        let Some(of_cluster) = causes::of_cluster(seen) else {
            return CauseKind::NoHead.because("there is no running head.");
        };
        // The cluster's kind of cause is kept only if it comes with advice of its own.
        let kind = if of_cluster.kind.advice().is_some() {
            of_cluster.kind
        } else {
            CauseKind::NoHead
        };
        return kind.because(format!("there is no running head. {}", of_cluster.message.trim_end()));
    }
    match last_view(seen, out).map(|view| &view.answer) {
        Some(Answer::Silent(error)) => CauseKind::RayUnreachable.because(error.trim_end()),
        _ => CauseKind::RayUnreachable.because("its answer is overdue"),
    }
}

/// Returns Ray's result, with a reason of its own, once `transition_grace` has passed since Ray's job ended. A guest
/// may wait for its submitter after that end, but not for ever.
pub(super) fn submitter_grace(seen: &Observed, out: &mut Outcome, job: &JobRecord) -> Option<AttemptResult> {
    let ended = out.status.ray_job_info.end_time.as_ref()?.0;
    let grace = seen.config.transition_grace;
    if !out.actions.elapsed_or_requeue(after(ended, grace)) {
        return None;
    }
    let message = format!(
        "Ray's job ended {} s ago as {}, and its submitter has not.",
        grace.as_secs(),
        job.status
    );
    Some(AttemptResult {
        reason: Some(Reason::JobDeploymentStatusTransitionGracePeriodExceeded),
        cause: CauseKind::Unknown.because(message),
        ..AttemptResult::from_ray(job)
    })
}

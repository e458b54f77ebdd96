//! The host's time limits on an attempt. Each returns its verdict once the time is up, and otherwise asks to be woken.

use jiff::Timestamp;
use rayprism_api::guest::JobRecord;
use rayprism_api::{Phase, Reason};

use super::follow::last_view;
use super::{Answer, Observed, Outcome, Verdict, blockers};
use crate::decision::{after, seconds_after};

pub(super) fn deadlines(seen: &Observed, out: &mut Outcome, started: Timestamp) -> Option<Verdict> {
    let lifecycle = out.record.lifecycle(seen.spec());
    let pre_running = lifecycle
        .pre_running_deadline_seconds
        .filter(|_| out.status.phase != Phase::Running);
    let mut passed = |seconds: Option<i32>| {
        seconds.filter(|seconds| *seconds > 0 && out.actions.elapsed_or_requeue(seconds_after(started, *seconds)))
    };
    if let Some(seconds) = passed(lifecycle.active_deadline_seconds) {
        let message = format!("The job did not finish within activeDeadlineSeconds ({seconds}).");
        return Some(Verdict::failure(Reason::DeadlineExceeded, message).without_retry());
    }
    let (seconds, waited_for) = (passed(pre_running)?, &seen.job.status.message);
    let message = format!("The job did not start within preRunningDeadlineSeconds ({seconds}). {waited_for}");
    Some(Verdict::failure(Reason::PreRunningDeadlineExceeded, message.trim_end()))
}

/// While Ray does not answer, the job's message says so.
pub(super) fn silence(seen: &Observed, out: &mut Outcome) -> Option<Verdict> {
    let since = out.status.job_status_check_failure_start_time.as_ref()?.0;
    let cause = match last_view(seen, out).map(|view| &view.answer) {
        _ if out.task.is_none() => {
            format!(
                "there is no running head. {}",
                blockers::of_cluster(seen).unwrap_or_default()
            )
        }
        Some(Answer::Silent(cause)) => cause.clone(),
        _ => "its answer is overdue".to_owned(),
    };
    let (cause, timeout) = (cause.trim_end(), seen.config.status_check_timeout);
    out.status.say(format!("Ray does not answer: {cause}"));
    out.actions.elapsed_or_requeue(after(since, timeout)).then(|| {
        let message = format!("Ray has not answered for {} s: {cause}", timeout.as_secs());
        Verdict::failure(Reason::JobStatusCheckTimeoutExceeded, message).without_retry()
    })
}

/// A guest may wait for its submitter after Ray's job has ended, but not for ever.
pub(super) fn submitter_grace(seen: &Observed, out: &mut Outcome, result: &JobRecord) -> Option<Verdict> {
    let (ended, grace) = (
        out.status.ray_job_info.end_time.as_ref()?.0,
        seen.config.transition_grace,
    );
    out.actions.elapsed_or_requeue(after(ended, grace)).then(|| Verdict {
        reason: Some(Reason::JobDeploymentStatusTransitionGracePeriodExceeded),
        message: format!(
            "Ray's job ended {} s ago as {}, and its submitter has not.",
            grace.as_secs(),
            result.status
        ),
        ..Verdict::of_result(result)
    })
}

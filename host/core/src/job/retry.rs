//! What follows a failed attempt, as its supervisors decide: whether it is retried, and when.

use rayprism_api::Reason;
use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::Retry;
use rayprism_api::job::{Failure, REMEMBERED_FAILURES, REMEMBERED_MESSAGES};
use rayprism_api::supervision::{FailedAttempt, FailureView, RecordedRetry, RetriedAttempt, RetryChoice, RetryKind};
use rayprism_api::text::{keep_end, keep_start};

use super::attempt_result::AttemptResult;
use super::observe::Observed;
use super::outcome::Outcome;
use super::supervisors::{self, Moment, name_of_cause};
use super::{follow, retry_patch};
use crate::cause::{Cause, CauseKind};
use crate::time::seconds_after;

/// A supervisor that retries everything for free must not keep a job running for ever.
const MAX_FREE_RETRIES: u32 = 100;
/// How long a failure waits for policies that are loading. A Python guest compiles in a third of that.
const LOAD_WAIT_SECONDS: u32 = 60;
/// The record travels with every write of the job, so it keeps only a part of each message.
const REMEMBERED_MESSAGE_BYTES: usize = 200;
/// A supervisor that decides a retry needs more of Ray's message than that, to tell one exception from another.
const SHOWN_MESSAGE_BYTES: usize = 4096;

/// The policies are loading, so the failure is left to a later decision.
pub(super) struct AwaitsPolicies;

/// Asks the supervisors about a failure, saves their answer, and changes `result` to follow it. Returns that answer, or
/// `None` if none has given one.
pub(super) fn decide(
    seen: &Observed,
    out: &mut Outcome,
    result: &mut AttemptResult,
) -> Result<Option<RecordedRetry>, AwaitsPolicies> {
    let failure = failure_view(seen, out, result);
    let cause = failure.attempt.cause.clone();
    let number = out.record.number;
    // A reconcile that stopped before its status may have saved the answer already.
    let is_for_this_failure = |retry: &RecordedRetry| retry.attempt == number && retry.cause == cause;
    if !out.supervision.record.retry.as_ref().is_some_and(is_for_this_failure) {
        let choices = supervisors::hold_round(seen, out, Moment::AtFailure(failure));
        if out.supervision.is_incomplete && !has_waited_for_policies(seen, out) {
            return Err(AwaitsPolicies);
        }
        if let Some((policy, choice)) = choices.retry {
            record(seen, out, policy, cause.clone(), choice);
        }
    }
    out.memory.failing_since = None;

    let Some(retry) = out.supervision.record.retry.clone().filter(is_for_this_failure) else {
        return Ok(None);
    };
    let patches = &out.supervision.record.patches;
    let has_new_patch = patches.iter().any(|patch| patch.from_attempt > number);
    if retry.kind == RetryKind::None {
        result.retry = Retry::Never;
    } else if result.retry == Retry::Never || has_new_patch {
        result.retry = Retry::NewCluster;
    }
    result.is_retry_free = retry.kind == RetryKind::Free;
    Ok(Some(retry))
}

fn has_waited_for_policies(seen: &Observed, out: &mut Outcome) -> bool {
    let since = *out.memory.failing_since.get_or_insert(seen.now);
    out.actions.elapsed_or_requeue(seconds_after(since, LOAD_WAIT_SECONDS))
}

fn failure_view(seen: &Observed, out: &Outcome, result: &AttemptResult) -> FailureView {
    let kind = match result.retry {
        Retry::Never => RetryKind::None,
        Retry::NewCluster | Retry::SameCluster => RetryKind::Counted,
    };
    let retries_left = seen.spec().backoff_limit.saturating_sub(out.status.failed);
    FailureView {
        attempt: FailedAttempt {
            number: out.record.number,
            reason: result.reason.map(|reason| reason.to_string()).unwrap_or_default(),
            cause: name_of_cause(out, &result.cause),
            message: keep_end(&result.cause.message, SHOWN_MESSAGE_BYTES),
            exit_code: exit_code(seen, out),
            ended_at: Some(whole_seconds(seen.now).0.as_millisecond()),
        },
        retry: RetryChoice {
            kind,
            ..RetryChoice::default()
        },
        retries_left: u32::try_from(retries_left).unwrap_or(0),
        // These two enforce what a policy or the job's author has ruled, which no other guest may undo.
        is_final: matches!(result.reason, Some(Reason::DeadlineExceeded | Reason::ValidationFailed)),
    }
}

fn exit_code(seen: &Observed, out: &Outcome) -> Option<i32> {
    follow::known_result(seen, out)?.exit_code
}

/// Saves the answer that has won, with its patch.
fn record(seen: &Observed, out: &mut Outcome, policy: String, cause: String, choice: RetryChoice) {
    let number = out.record.number;
    let record = &mut out.supervision.record;
    let mut kind = choice.kind;
    if kind == RetryKind::Free && record.free_retries >= MAX_FREE_RETRIES {
        kind = RetryKind::Counted;
    }
    if kind == RetryKind::Free {
        record.free_retries += 1;
    }
    record.patches.retain(|patch| patch.from_attempt <= number);
    if kind != RetryKind::None
        && let Some(patch) = &choice.patch
    {
        retry_patch::record(seen, out, &policy, patch);
    }
    let delay = choice.delay_seconds;
    out.supervision.record.retry = Some(RecordedRetry {
        attempt: number,
        cause,
        policy,
        kind,
        not_before: (delay > 0).then(|| seconds_after(whole_seconds(seen.now).0, delay)),
        message: choice.message,
    });
}

/// Returns the cause of the wait, while the attempt in `out.record` may not yet start.
pub(super) fn delay(out: &mut Outcome) -> Option<Cause> {
    let number = out.record.number;
    let retry = out.supervision.record.retry.as_ref()?;
    let not_before = retry.not_before?;
    if retry.attempt >= number || out.actions.elapsed_or_requeue(not_before) {
        return None;
    }
    let message = format!(
        "Attempt {number} starts at {not_before}, as RayPolicy {} has chosen.",
        retry.policy
    );
    Some(CauseKind::RetryDelayed.because(message))
}

/// Adds the failure in the status to the attempt record, which keeps only the latest few.
pub(super) fn remember_failure(seen: &Observed, out: &mut Outcome, retry: Option<RecordedRetry>) {
    let retry = retry.unwrap_or_default();
    let failure = Failure {
        attempt: out.record.number,
        reason: out.status.reason.clone(),
        message: keep_end(out.status.message.trim(), REMEMBERED_MESSAGE_BYTES),
        cause: name_of_cause(out, &out.status.cause()),
        exit_code: exit_code(seen, out),
        ended_at: Some(whole_seconds(seen.now).0),
        is_free: retry.kind == RetryKind::Free,
        retried_by: retry.policy,
        retried_because: keep_start(&retry.message, REMEMBERED_MESSAGE_BYTES),
    };
    let failures = &mut out.record.failures;
    // A reconcile that stopped before its status may have recorded this attempt already.
    failures.retain(|earlier| earlier.attempt != failure.attempt);
    failures.push(failure);
    failures.drain(..failures.len().saturating_sub(REMEMBERED_FAILURES));
    for older in failures.iter_mut().rev().skip(REMEMBERED_MESSAGES) {
        older.message.clear();
        older.retried_because.clear();
    }
}

/// Returns the attempts that have failed and were retried, as guests see them.
pub(super) fn earlier_attempts(out: &Outcome) -> Vec<RetriedAttempt> {
    // The record is written before the status, so it may already have a failure of the attempt that is under way.
    let is_under_way = |failure: &Failure| failure.attempt >= out.record.number && out.record.ended.is_none();
    let earlier = out.record.failures.iter().filter(|failure| !is_under_way(failure));
    earlier.take(REMEMBERED_FAILURES).map(retried_attempt).collect()
}

fn retried_attempt(failure: &Failure) -> RetriedAttempt {
    // The record of an earlier release names no cause.
    let cause = if failure.cause.is_empty() {
        CauseKind::Unknown.name()
    } else {
        &failure.cause
    };
    RetriedAttempt {
        attempt: FailedAttempt {
            number: failure.attempt,
            reason: failure.reason.clone(),
            cause: cause.to_owned(),
            message: failure.message.clone(),
            exit_code: failure.exit_code,
            ended_at: failure.ended_at.map(|time| time.as_millisecond()),
        },
        retry: if failure.is_free {
            RetryKind::Free
        } else {
            RetryKind::Counted
        },
    }
}

//! What follows a failed attempt, as its supervisors decide: whether it is retried, when, and on what cluster.

use std::sync::Arc;

use rayprism_api::cluster::{self, bounded_patch};
use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::Retry;
use rayprism_api::job::{Failure, REMEMBERED_FAILURES, REMEMBERED_MESSAGES};
use rayprism_api::supervision::{
    ClusterPatch, FailedAttempt, FailureView, RecordedRetry, RetriedAttempt, RetryChoice, RetryKind, SupervisionRecord,
};
use rayprism_api::text::{keep_end, keep_start};
use rayprism_api::{Json, RayClusterSpec, RayJob, RayJobSpec, Reason, Violation, keys};
use serde_json::{Value, json};

use super::attempt_result::AttemptResult;
use super::follow;
use super::observe::Observed;
use super::outcome::Outcome;
use super::supervisors::{self, Moment, name_of_cause};
use crate::cause::{Cause, CauseKind};
use crate::names::content_hash;
use crate::policy::Hold;
use crate::time::seconds_after;

/// A supervisor that retries everything for free must not keep a job running for ever.
const MAX_FREE_RETRIES: u32 = 100;
const MAX_PATCH_BYTES: usize = 16 << 10;
/// How long a failure waits for policies that are loading. A Python guest compiles in a third of that.
const LOAD_WAIT_SECONDS: u32 = 60;
/// The record travels with every write of the job, so it keeps only a part of each message.
const REMEMBERED_MESSAGE_BYTES: usize = 200;
/// Both records have the end of Ray's message. A supervisor needs more of it, to tell one exception from another.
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
        record_patch(seen, out, &policy, patch);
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

/// Adds a patch for the next attempt, which leads there from the spec as the job's author has written it.
fn record_patch(seen: &Observed, out: &mut Outcome, policy: &str, patch: &Json) {
    if let Some(reason) = why_unpatchable(seen) {
        let message = format!("The patch of RayPolicy {policy} is left out, since {reason}");
        out.actions.warn("RetryPatchDropped", message);
        return;
    }
    // The round has checked the patch.
    let Ok(from_authored) = patched_spec(seen, patch) else {
        return;
    };
    let patches = &mut out.supervision.record.patches;
    // The last one stays for the present attempt, and for the next if the policies deny the new one.
    patches.drain(..patches.len().saturating_sub(1));
    patches.push(ClusterPatch {
        from_attempt: out.record.number.saturating_add(1),
        policy: policy.to_owned(),
        spec_hash: authored_cluster_hash(seen.job),
        patch: from_authored,
    });
}

fn why_unpatchable(seen: &Observed) -> Option<&'static str> {
    if seen.cluster.is_selected() {
        Some("the job selects a cluster that is not its own")
    } else if seen.job.metadata.labels.contains_key(keys::KUEUE_QUEUE) {
        Some("Kueue's quota is for the manifest")
    } else {
        None
    }
}

/// Fails if a retry's patch is at fault. That a job takes no patch is not the supervisor's fault.
pub(super) fn check_patch(seen: &Observed, patch: &Json) -> Result<(), Violation> {
    if why_unpatchable(seen).is_none() {
        patched_spec(seen, patch)?;
    }
    Ok(())
}

/// Returns the `cluster` of a supervisor's view: the spec that the job asks for, or that of the cluster it selects.
pub(super) fn cluster_document(seen: &Observed) -> Option<Json> {
    let spec = match &seen.spec().ray_cluster_spec {
        Some(own) if seen.spec().selected_cluster().is_none() => Json::of(own),
        _ => seen.cluster.live()?.resource.spec.clone(),
    };
    Some(Json::of(&json!({"spec": spec})))
}

/// Applies a supervisor's patch to the job's cluster, and returns the JSON Patch that leads to the result from the spec
/// that the job's author has written. Fails if the patch is out of bounds, or the result is no valid cluster.
fn patched_spec(seen: &Observed, patch: &Json) -> Result<Json, Violation> {
    let invalid = |message: &str| Violation::new("retry.patch", message);
    let spec = &seen.spec().ray_cluster_spec;
    let in_field = |violation: Violation| invalid(&keep_start(&violation.to_string(), 500));
    bounded_patch(patch, &["/spec"], "the spec").map_err(in_field)?;
    let metadata = json!({"name": seen.job.status.ray_cluster_name, "annotations": authored_annotations(seen.job)});
    let desired = Json::of(&json!({"metadata": metadata, "spec": spec}));
    let patched = cluster::patched(&desired, patch).map_err(in_field)?;

    let authored = authored_cluster(seen.job).ok_or_else(|| invalid("the job's spec cannot be read"))?;
    let from_authored = Json::of(&json_patch::diff(&json!(authored), &patched.spec.value()));
    if from_authored.text().len() > MAX_PATCH_BYTES {
        return Err(invalid("with the patches of earlier retries, it may have 16 KiB"));
    }
    Ok(from_authored)
}

/// A cluster's annotations have a say in whether its spec is valid.
fn authored_annotations(job: &RayJob) -> Value {
    let mut annotations = job.metadata.annotations.to_map();
    annotations.retain(|key, _| !keys::RECORDS.contains(&key.as_str()));
    json!(annotations)
}

fn authored_cluster(job: &RayJob) -> Option<Arc<RayClusterSpec>> {
    job.spec.parse::<RayJobSpec>("spec").ok()?.ray_cluster_spec
}

pub fn authored_cluster_hash(job: &RayJob) -> String {
    content_hash(&json!(authored_cluster(job)))
}

/// Gives `spec` the cluster that retries have patched it to for that attempt. An edit of `rayClusterSpec` voids their
/// patches.
pub(super) fn apply_patch(job: &RayJob, spec: &mut RayJobSpec, record: &SupervisionRecord, attempt: u32) {
    let Some(recorded) = record.patches.iter().rfind(|patch| patch.from_attempt <= attempt) else {
        return;
    };
    if recorded.spec_hash != authored_cluster_hash(job) {
        return;
    }
    let mut cluster = json!(spec.ray_cluster_spec);
    if let Ok(patch) = cluster::parse_patch(&recorded.patch)
        && json_patch::patch(&mut cluster, &patch).is_ok()
        && let Ok(patched) = serde_json::from_str(&cluster.to_string())
    {
        spec.ray_cluster_spec = patched;
    }
}

/// Drops the latest patch of a job that its policies deny, and warns. Returns whether there was one, so that the job
/// may be admitted without it.
pub(super) fn drop_denied_patch(seen: &Observed, out: &mut Outcome, hold: &Hold) -> bool {
    let is_in_force = |patch: &mut ClusterPatch| patch.spec_hash == authored_cluster_hash(seen.job);
    if hold.is_denial()
        && let Some(patch) = out.supervision.record.patches.pop_if(is_in_force)
    {
        let message = format!(
            "The next attempt runs without the patch of RayPolicy {}. {}",
            patch.policy,
            hold.cause()
        );
        out.actions.warn("RetryPatchDropped", message);
        return true;
    }
    false
}

/// Returns the cause of the wait, while the attempt in `out.record` may not yet start.
pub(super) fn delay(out: &mut Outcome) -> Option<Cause> {
    let number = out.record.number;
    let retry = out.supervision.record.retry.as_ref()?;
    let not_before = retry.not_before.filter(|_| retry.attempt < number)?;
    if out.actions.elapsed_or_requeue(not_before) {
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

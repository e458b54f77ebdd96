//! Saving the attempt record, the supervision record and the finalizer, and going on when the API server will not take them.

use rayprism_api::{Json, Kind, Phase, keys};
use serde_json::{Map, json};

use super::observe::Observed;
use super::outcome::Outcome;
use super::state::State;
use super::status::Status;
use super::supervisors;
use crate::cause::CauseKind;
use crate::decision::Effect;
use crate::failed_writes::{FailedWrite, WriteError};

/// A server that fails this often in a row, which takes 3 s, is not just restarting.
const QUIET_FAILURES: u32 = 3;

/// Adds the write of the records and the finalizer, and puts the decision's effects in order.
///
/// The checks for absent objects come first, since all else rests on them. Then comes this write, since the other
/// effects must not happen without it. Only a write that lets a deleted job go comes last.
pub(super) fn save(seen: &Observed, out: &mut Outcome) {
    out.actions.put_checks_first();
    let job = &seen.job.metadata;
    let is_ours = !matches!(seen.state, State::Unscheduled | State::Foreign | State::Closed);
    if is_ours && !job.is_deleting() && out.supervision.needs_finalizer(&supervisors::scene(seen)) {
        out.holds_finalizer = true;
    }
    let lets_job_go = job.is_deleting() && !out.holds_finalizer;

    let mut annotations = Map::new();
    if out.record != seen.stored_record {
        annotations.insert(keys::ATTEMPT.into(), json!(Json::of(&out.record).text()));
    }
    if is_ours && let Some(annotation) = out.supervision.changed_annotation(&supervisors::scene(seen)) {
        annotations.insert(keys::SUPERVISION.into(), annotation);
    }
    let mut metadata = Map::new();
    if !lets_job_go && !annotations.is_empty() {
        metadata.insert("annotations".into(), annotations.into());
    }
    if let Some(finalizers) = job.finalizers_with(keys::JOB_FINALIZER, out.holds_finalizer) {
        metadata.insert("finalizers".into(), json!(finalizers));
    }
    if metadata.is_empty() {
        return;
    }

    let patch = Effect::patch(&Kind::RAY_JOB, job, json!({"metadata": metadata}));
    let attempted = if lets_job_go {
        out.actions.attempt(patch)
    } else {
        out.actions.attempt_first(patch)
    };
    if let Err(failure) = attempted {
        go_without_record(seen, out, &failure);
    }
}

/// Cuts the decision down while the write of the record waits to be tried again. Nothing is submitted.
///
/// If the failure lasts and the attempt is ending or over, the new status and the deletions go ahead, or a job could
/// dodge its deadline and its suspension by filling up its annotations. Otherwise all effects and changes of status are
/// dropped. A lasting failure then gets a warning and a message, and refuses a waiting job that has no room for a
/// record.
fn go_without_record(seen: &Observed, out: &mut Outcome, failure: &FailedWrite) {
    if let Some(task) = &mut out.task {
        task.submit = None;
    }
    let is_transient = failure.error == WriteError::Unavailable && failure.backoff.failures < QUIET_FAILURES;
    let is_attempt_ending = !out.status.phase.is_active() && out.record.number > 0;
    if is_attempt_ending && !is_transient {
        out.actions.retain(|effect| match effect {
            Effect::ConfirmAbsent(_) | Effect::Delete { .. } => true,
            // A finished job's cluster is patched only to free its Pods.
            Effect::Patch(draft) => draft.target.kind == Kind::RAY_CLUSTER && out.status.phase.is_final(),
            _ => false,
        });
        return;
    }

    out.actions.retain(|_| false);
    out.status = Status::stored(seen.job, seen.now);
    if is_transient {
        return;
    }
    match (out.status.phase, &failure.error) {
        (Phase::New | Phase::Suspended, WriteError::Invalid) | (Phase::ValidationFailed, _) => {
            let message = format!(
                "metadata: the operator cannot add its annotation {}. {}",
                keys::ATTEMPT,
                failure.cause
            );
            out.status.refuse(&CauseKind::NoRoomForRecord.because(message));
        }
        _ => out.status.set_cause(&failure.cause),
    }
    out.actions.warn("FailedToUpdateRayJob", &failure.cause.message);
}

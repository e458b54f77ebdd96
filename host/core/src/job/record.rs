//! Saving the attempt record and the finalizer, and going on when the API server will not take them.

use rayprism_api::{Json, Kind, Phase, keys};
use serde_json::{Map, json};

use super::state::NO_ROOM;
use super::status::Status;
use super::{Observed, Outcome};
use crate::{Effect, Refusal, RefusalCause};

/// A server that fails this often in a row, which takes 3 s, is not just restarting.
const QUIET_FAILURES: u32 = 3;

/// The record and the finalizer go before everything that depends on them; dropping the finalizer goes last.
pub(super) fn save(seen: &Observed, out: &mut Outcome) {
    let (job, mut changes) = (&seen.job.metadata, Map::new());
    let is_leaving = job.is_deleting() && !out.holds_finalizer;
    if !is_leaving && out.record != seen.stored_record {
        changes.insert(
            "annotations".into(),
            json!({keys::ATTEMPT: Json::of(&out.record).text()}),
        );
    }
    changes.extend(
        job.finalizers_with(keys::JOB_FINALIZER, out.holds_finalizer)
            .map(|all| ("finalizers".into(), json!(all))),
    );
    let is_guard = |effect: &Effect| matches!(effect, Effect::ConfirmAbsent(_));
    out.actions.effects.sort_by_key(|effect| !is_guard(effect));
    if changes.is_empty() {
        return;
    }
    let guards = out.actions.effects.partition_point(is_guard);
    match out
        .actions
        .attempt(Effect::patch(&Kind::RAY_JOB, job, json!({"metadata": changes})))
    {
        Ok(()) if is_leaving => {}
        Ok(()) => out.actions.effects[guards..].rotate_right(1),
        Err(refusal) => go_without_record(seen, out, &refusal),
    }
}

/// Nothing starts without a record. What ends an attempt goes ahead, or a job could dodge its deadline and its
/// suspension by filling up its annotations.
fn go_without_record(seen: &Observed, out: &mut Outcome, refusal: &Refusal) {
    let is_transient = refusal.cause == RefusalCause::Unavailable && refusal.backoff.failures < QUIET_FAILURES;
    let is_ending = !is_transient && !out.status.phase.is_active() && out.record.number > 0;
    out.task.iter_mut().for_each(|task| task.submit = None);
    let may_go_ahead = |effect: &Effect| matches!(effect, Effect::ConfirmAbsent(_) | Effect::Delete { .. });
    out.actions.retain(|effect| is_ending && may_go_ahead(effect));
    if is_ending {
        return;
    }
    out.status = Status::stored(seen.job, seen.now);
    if is_transient {
        return;
    }
    match (out.status.phase, &refusal.cause) {
        (Phase::New | Phase::Suspended, RefusalCause::Invalid) | (Phase::ValidationFailed, _) => {
            out.status.refuse(format!("{NO_ROOM}. {}", refusal.message));
        }
        _ => out.status.say(&refusal.message),
    }
    out.actions.warn("FailedToUpdateRayJob", &refusal.message);
}

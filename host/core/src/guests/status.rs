//! The status and the conditions of a SubmissionMode or a RayPolicy.

use jiff::Timestamp;
use rayprism_api::condition::{CANARY_STOPPED, Conditions, DISABLED, READY, SERVING};
use rayprism_api::text::keep_start;

use super::memory::Memory;
use super::observe::Observed;
use super::spec::{CommonStatus, GuestSpec};

/// How much of an error's message the condition `Ready` shows. A guest chooses the length of its own errors.
const MAX_ERROR_BYTES: usize = 4096;

/// Returns the status that follows `earlier`.
pub(super) fn next<S: GuestSpec, G>(observed: &Observed<S>, memory: &Memory<S, G>, earlier: &S::Status) -> S::Status {
    let spec = &observed.resource.spec;
    let serving = &memory.serving;

    let mut conditions = S::common_status(earlier).conditions;
    set_ready(&mut conditions, spec, memory, observed.now);
    set_serving(&mut conditions, spec, memory, observed.now);
    match &memory.stopped_canary {
        Some(stopped) => conditions.set(CANARY_STOPPED, true, &stopped.reason, &stopped.message, observed.now),
        None => conditions.remove(CANARY_STOPPED),
    }

    // A revision that the status does not name is collected, and is not looked for after the next restart.
    let revision = memory.awaited_revision.as_deref().unwrap_or(serving.main_name());
    let stopped_canary = memory.stopped_canary.as_ref().map_or("", |stopped| &stopped.hash);
    let common = CommonStatus {
        conditions,
        observed_generation: memory.tried_generation,
        revision: revision.to_owned(),
        canary_revision: serving.canary_name().to_owned(),
        stopped_canary: stopped_canary.to_owned(),
    };
    let main = serving.main.as_ref().map(|main| main.info.clone());

    let mut status = S::updated_status(earlier, common, main.unwrap_or_default());
    if let Some(usage) = &observed.usage {
        S::report_usage(&mut status, usage, observed.now);
    }
    status
}

/// Sets `Ready`, which says that the spec as it stands has loaded.
fn set_ready<S: GuestSpec, G>(conditions: &mut Conditions, spec: &S, memory: &Memory<S, G>, now: Timestamp) {
    let reason = match memory.failure_reason {
        Some(reason) => reason.into(),
        None if spec.is_disabled() => DISABLED,
        None => "Loaded",
    };
    match &memory.serving.error {
        Some(error) => conditions.set(READY, false, reason, &keep_start(error, MAX_ERROR_BYTES), now),
        None => conditions.set(READY, true, reason, "", now),
    }
}

/// Sets `Serving`, which says that new work gets some revision.
fn set_serving<S: GuestSpec, G>(conditions: &mut Conditions, spec: &S, memory: &Memory<S, G>, now: Timestamp) {
    if spec.is_disabled() {
        conditions.set(SERVING, false, DISABLED, "", now);
    } else if memory.serving.main.is_none() {
        conditions.set(SERVING, false, "NoRevision", "", now);
    } else if memory.serving.error.is_some() {
        conditions.set(SERVING, true, "LastGoodRevision", "", now);
    } else {
        conditions.set(SERVING, true, "Current", "", now);
    }
}

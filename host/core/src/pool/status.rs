//! A pool's status.

use rayprism_api::condition::READY;
use rayprism_api::policy::PolicyRefusal;
use rayprism_api::text::{MESSAGE_BYTES, keep_start};
use rayprism_api::{RayClusterPoolStatus, keys};

use super::health;
use super::observe::Observed;
use super::outcome::{INVALID, Outcome, SpecError};
use super::room::Room;
use crate::actions::Change;
use crate::cause::{Cause, CauseKind};

/// Returns the status, and how it differs from the stored one.
pub(super) fn derive(
    seen: &Observed,
    out: &Outcome,
    room: &Room,
    error: Option<SpecError>,
) -> (RayClusterPoolStatus, Change) {
    let old = &seen.pool.status;
    let (reason, cause) = match &error {
        // Policies load in a moment, and a pool that has a status keeps it meanwhile.
        Some(SpecError::HeldByPolicy(hold)) if hold.is_loading() && old.observed_generation > 0 => {
            return (old.clone(), Change::None);
        }
        Some(SpecError::HeldByPolicy(hold)) => (hold.reason(), hold.cause().clone()),
        Some(SpecError::Invalid(cause)) => (INVALID, cause.clone()),
        None => readiness(seen, out, room),
    };
    let mut status = RayClusterPoolStatus {
        replicas: i32::try_from(seen.members.len()).unwrap_or(i32::MAX),
        ready_replicas: ready_replicas(seen),
        selector: format!("{}={}", keys::POOL, seen.pool.metadata.name),
        conditions: old.conditions.clone(),
        observed_generation: seen.pool.metadata.generation,
        policy_refusal: match error {
            Some(SpecError::HeldByPolicy(hold)) => seen.gate.denial_to_store(&Err(hold)),
            Some(SpecError::Invalid(_)) | None => PolicyRefusal::default(),
        },
    };
    let message = cause
        .kind
        .because(keep_start(&cause.message, MESSAGE_BYTES))
        .to_status();
    status
        .conditions
        .set(READY, reason == READY, reason, &message, seen.now);
    let change = if status == *old { Change::None } else { Change::Major };
    (status, change)
}

fn ready_replicas(seen: &Observed) -> i32 {
    let ready = seen.members.iter().filter(|member| member.is_ready());
    i32::try_from(ready.count()).unwrap_or(i32::MAX)
}

/// Returns the reason and the message of the condition `Ready`, for a pool whose spec is valid and not held by a
/// policy. The first case that applies wins, so a pool with a failing API call is not ready even if it is full.
fn readiness(seen: &Observed, out: &Outcome, room: &Room) -> (&'static str, Cause) {
    if let Some(cause) = &out.api_error {
        return ("Blocked", cause.clone());
    }
    let starting: Vec<_> = seen.members.iter().filter(|member| !member.is_ready()).collect();
    let delay = starting.iter().find_map(|member| {
        let cause = health::cause_of_delay(seen, member)?;
        Some(cause.in_context(format_args!("RayCluster {}: ", member.name())))
    });
    let is_full = seen
        .spec
        .as_ref()
        .is_some_and(|spec| ready_replicas(seen) == spec.replicas);
    if is_full && delay.is_none() {
        return (READY, Cause::default());
    }
    if let Some(need) = &room.cause {
        let message = format!("{need}, or did within the last minute, so the pool leaves room.");
        return ("MakingRoom", CauseKind::Unknown.because(message));
    }
    if let Some(cause) = delay {
        return ("Blocked", cause);
    }
    if let Some(failing) = &out.memory.failing {
        return ("ClustersFail", failing.cause.clone());
    }
    let message = if starting.is_empty() && room.reserved > 0 {
        "It refills once the jobs that took its clusters have started.".to_owned()
    } else {
        format!("{} cluster(s) are starting.", starting.len())
    };
    ("Starting", CauseKind::Unknown.because(message))
}

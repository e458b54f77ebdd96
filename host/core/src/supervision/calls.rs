//! The calls in a stored record: which to send now, and what has come of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use rayprism_api::supervision::{Call, Endpoint, RecordedCall, SupervisionRecord, guest_label, mode_of_key};

use super::memory::Tries;
use super::scene::Scene;
use super::tasks::{CallId, CallTask};
use crate::actions::Actions;
use crate::time::after;

/// A call that has failed for this long is abandoned.
const PATIENCE: SignedDuration = SignedDuration::from_hours(24);
/// An endpoint that fails this often in a row, which takes 3 s, is not just restarting.
const QUIET_FAILURES: u32 = 3;

/// Where a guest's call can go.
enum Route<'a> {
    To(&'a Endpoint),
    /// The guest is loading, or lacks the endpoint for now.
    Unknown,
    /// The guest's policy has been deleted, is no longer enforced, or no longer covers the workload.
    Gone,
}

/// Puts the answers that have come into `record`, abandons the calls that are hopeless, and returns those to send now.
///
/// `record` must be as it is stored, so that no call is sent before it has been saved.
pub(super) fn advance(
    scene: &Scene,
    record: &mut SupervisionRecord,
    all_tries: &mut BTreeMap<CallId, Tries>,
    actions: &mut Actions,
) -> Vec<CallTask> {
    // An answer is remembered until it has been stored, or the call would be sent again if that write failed.
    let earlier_tries = std::mem::take(all_tries);
    let mut due = Vec::new();
    for (guest, entry) in &mut record.guests {
        let mut busy_endpoints = BTreeSet::new();
        for call in &mut entry.calls {
            let Some(request) = call.request.clone() else { continue };
            let id = CallId {
                guest: guest.clone(),
                key: call.key.clone(),
            };
            let tries = earlier_tries.get(&id).cloned().unwrap_or_default();
            all_tries.insert(id.clone(), tries.clone());

            let route = route(scene, guest, &request.endpoint);
            if has_ended(scene, &id, call, &tries, &route, actions) {
                call.request = None;
                call.answer = tries.answer;
                continue;
            }
            let is_next = busy_endpoints.insert(request.endpoint.clone());
            if let Route::To(endpoint) = route
                && is_next
                && actions.elapsed_or_requeue(tries.backoff.retry_at)
            {
                due.push(task(scene, id, endpoint, request));
            }
        }
    }
    due
}

fn route<'a>(scene: &Scene<'a>, guest: &str, endpoint: &str) -> Route<'a> {
    let selection = &scene.gate.selection;
    let grants = if mode_of_key(guest).is_some() {
        scene.calling_modes.and_then(|modes| Some(modes.get(guest)?.grants()))
    } else {
        match selection.policies.iter().find(|policy| policy.name == guest) {
            Some(policy) if policy.is_enforced() => Some(policy.spec.grants()),
            None if selection.is_unknown() => None,
            _ => return Route::Gone,
        }
    };
    match grants.and_then(|grants| grants.endpoint(endpoint)) {
        Some(endpoint) => Route::To(endpoint),
        None => Route::Unknown,
    }
}

/// Returns whether the call has been answered or is to be abandoned. Warns of one that is abandoned or keeps failing.
fn has_ended(
    scene: &Scene,
    id: &CallId,
    call: &RecordedCall,
    tries: &Tries,
    route: &Route,
    actions: &mut Actions,
) -> bool {
    if tries.answer.is_some() {
        return true;
    }
    let subject = format!("{}: its call {}", guest_label(&id.guest), id.key);
    let last_chance = after(call.since, PATIENCE);
    let hopeless = match route {
        Route::Gone => Some("the policy no longer applies"),
        Route::Unknown if actions.elapsed_or_requeue(last_chance) => Some("it has had no endpoint for a day"),
        // A call gets one try even if no operator ran for all that time.
        Route::To(_) if tries.backoff.failures > 0 && scene.now >= last_chance => Some("it has failed for a day"),
        _ => None,
    };
    if let Some(reason) = hopeless {
        actions.warn("CallAbandoned", format!("{subject} is abandoned, since {reason}"));
        return true;
    }
    if tries.backoff.failures >= QUIET_FAILURES {
        let error = &tries.last_error;
        actions.warn("CallFailed", format!("{subject} fails, and is tried again: {error}"));
    }
    false
}

fn task(scene: &Scene, id: CallId, endpoint: &Endpoint, call: Call) -> CallTask {
    CallTask {
        idempotency_key: format!("{}/{}/{}", scene.metadata.uid, id.guest, id.key),
        id,
        endpoint: endpoint.clone(),
        call,
    }
}

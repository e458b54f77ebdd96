//! Suspending a service, and deleting it.

use rayprism_api::condition::{
    APPLICATIONS_HEALTHY, Conditions, READY, ROLLBACK_IN_PROGRESS, SUSPENDED, SUSPENDING, UPGRADE_IN_PROGRESS,
};
use rayprism_api::{Kind, Meta, RayServiceStatus};

use super::observe::Observed;
use super::outcome::Outcome;
use super::state::State;
use crate::cause::Cause;
use crate::decision::Effect;

/// The conditions that are false from the start of a suspension.
const OF_RUNNING_SERVICE: [&str; 3] = [READY, UPGRADE_IN_PROGRESS, ROLLBACK_IN_PROGRESS];

pub(super) fn delete_clusters(seen: &Observed, out: &mut Outcome) {
    for cluster in &seen.clusters {
        delete(out, &Kind::RAY_CLUSTER, &cluster.metadata);
    }
}

pub(super) fn delete_network(seen: &Observed, out: &mut Outcome) {
    for object in &seen.network {
        delete(out, &object.kind, &object.metadata);
    }
}

fn delete(out: &mut Outcome, kind: &Kind, object: &Meta) {
    if !object.is_deleting() {
        let deleted = out.actions.delete(Effect::delete(kind, object), &kind.kind);
        out.note(deleted);
    }
}

/// Takes the next step of a suspension, or resumes a suspended service whose spec no longer asks for one.
///
/// The first step only changes the status. Every later one deletes whatever clusters and network objects are left. Each
/// step empties the status but for its conditions, so a resumed service starts with no cluster.
pub(super) fn suspend(seen: &Observed, out: &mut Outcome) {
    // The intent is saved before anything is deleted, so that a suspension finishes once it has begun.
    if seen.state != State::SuspensionDue {
        delete_network(seen, out);
        delete_clusters(seen, out);
    }

    let mut conditions = std::mem::take(&mut out.status.conditions);
    // No application is meant to run.
    conditions.remove(APPLICATIONS_HEALTHY);
    match seen.state {
        State::Suspended if seen.spec.suspend => {}
        State::Suspended => set_resumed(seen, &mut conditions),
        State::Suspending if first_remaining(seen).is_none() => set_suspended(seen, &mut conditions),
        // The suspension is due, or it has begun and some objects are left.
        _ => set_suspending(seen, &mut conditions, out.cause.as_ref()),
    }
    out.status = RayServiceStatus {
        conditions,
        ..RayServiceStatus::default()
    };

    // `observe` looks for a Gateway and a route while this field is set, even if the strategy has changed. So it stays
    // set until they have gone.
    if seen.network.iter().any(|object| object.kind != Kind::SERVICE) {
        out.status.active_service_status.traffic_routed_percent = Some(0);
    }
}

/// Returns the first of the objects that a suspension waits for.
fn first_remaining<'s>(seen: &'s Observed) -> Option<&'s Meta> {
    match seen.clusters.first() {
        Some(cluster) => Some(&cluster.metadata),
        None => seen.network.first().map(|object| &object.metadata),
    }
}

fn set_suspending(seen: &Observed, conditions: &mut Conditions, cause: Option<&Cause>) {
    let message = match (cause, first_remaining(seen)) {
        (Some(cause), _) => cause.to_status(),
        (None, Some(remaining)) => format!("Waiting for {} to go.", remaining.name),
        (None, None) => String::new(),
    };
    let reason = match seen.state {
        State::SuspensionDue => "SuspendRequested",
        _ => "SuspendInProgress",
    };
    conditions.set(SUSPENDING, true, reason, &message, seen.now);
    for name in OF_RUNNING_SERVICE {
        conditions.set(name, false, "SuspendInProgress", &message, seen.now);
    }
}

fn set_suspended(seen: &Observed, conditions: &mut Conditions) {
    let reason = "SuspendComplete";
    let message = "The service is suspended.";
    for name in OF_RUNNING_SERVICE {
        conditions.set(name, false, reason, message, seen.now);
    }
    conditions.set(SUSPENDING, false, reason, message, seen.now);
    conditions.set(SUSPENDED, true, reason, message, seen.now);
}

fn set_resumed(seen: &Observed, conditions: &mut Conditions) {
    let message = "The service starts afresh.";
    conditions.set(SUSPENDED, false, "RayServiceResumed", message, seen.now);
    // `Ready` is then set anew, and the initializing timeout counts from that transition.
    conditions.remove(READY);
    conditions.remove(ROLLBACK_IN_PROGRESS);
}

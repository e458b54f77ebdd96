//! Suspending a service, and deleting it.

use rayprism_api::condition::{READY, ROLLBACK_IN_PROGRESS, SUSPENDED, SUSPENDING, UPGRADE_IN_PROGRESS};
use rayprism_api::{Kind, Meta, RayServiceStatus};

use super::observe::{Observed, State};
use super::outcome::Outcome;
use crate::cause::Cause;
use crate::decision::Effect;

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

/// The intent is saved before anything is deleted, so that a suspension finishes once it has begun.
pub(super) fn suspend(seen: &Observed, out: &mut Outcome) {
    if seen.state != State::SuspensionDue {
        delete_network(seen, out);
        delete_clusters(seen, out);
    }
    let mut conditions = std::mem::take(&mut out.status.conditions);
    let mut set = |name, holds, reason, message: &str| conditions.set(name, holds, reason, message, seen.now);
    let left = seen
        .clusters
        .iter()
        .map(|it| &it.metadata)
        .chain(seen.network.iter().map(|it| &it.metadata))
        .next();
    match seen.state {
        State::Suspended if seen.spec.suspend => {}
        State::Suspended => {
            set(SUSPENDED, false, "RayServiceResumed", "The service starts afresh.");
            // The time that it may take to become ready counts from now.
            [READY, ROLLBACK_IN_PROGRESS]
                .into_iter()
                .for_each(|name| conditions.remove(name));
        }
        State::Suspending if left.is_none() => {
            for name in [READY, UPGRADE_IN_PROGRESS, ROLLBACK_IN_PROGRESS, SUSPENDING, SUSPENDED] {
                set(name, name == SUSPENDED, "SuspendComplete", "The service is suspended.");
            }
        }
        state => {
            let waiting = left.map(|left| format!("Waiting for {} to go.", left.name));
            let message = out.cause.as_ref().map(Cause::to_status).or(waiting).unwrap_or_default();
            let reason = if state == State::SuspensionDue {
                "SuspendRequested"
            } else {
                "SuspendInProgress"
            };
            set(SUSPENDING, true, reason, &message);
            for name in [READY, UPGRADE_IN_PROGRESS, ROLLBACK_IN_PROGRESS] {
                set(name, false, "SuspendInProgress", &message);
            }
        }
    }
    out.status = RayServiceStatus {
        conditions,
        ..RayServiceStatus::default()
    };
    // By this the next observation knows to look for them, whatever the strategy is by then.
    let has_gateway = seen.network.iter().any(|object| object.kind != Kind::SERVICE);
    out.status.active_service_status.traffic_routed_percent = has_gateway.then_some(0);
}

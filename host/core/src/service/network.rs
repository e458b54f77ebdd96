//! Keeping the way to a service's clusters current: its Services, and for incremental upgrades its Gateway and route.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ServiceSpec;
use rayprism_api::{Kind, Meta, Object, keys};
use serde_json::Value;

use super::drafts;
use super::member::{Member, serve_service_name};
use super::observe::{Observed, is_serve_service};
use super::outcome::Outcome;
use super::share::Shares;
use crate::child::Child;
use crate::decision::{Draft, Effect};

/// Creates and updates the head Service and the serve Service. For incremental upgrades, it also keeps the Gateway, the
/// route and a serve Service for each cluster. It does nothing while there is no active cluster.
///
/// A spec that is not acted on may be wrong anywhere, so then an object that exists has only its routing kept right.
pub(super) fn keep_current(seen: &Observed, out: &mut Outcome) {
    let Some(active) = &seen.active else { return };
    let incremental = if out.is_spec_held() { None } else { seen.incremental() };

    keep_object(seen, out, drafts::head_service(seen, active));
    // A route that exists is kept right even if the spec is held, or no longer asks for incremental upgrades.
    if incremental.is_some() || seen.route().is_some() {
        for member in seen.members() {
            keep_object(seen, out, drafts::cluster_serve_service(seen, member));
        }
        if let Some(options) = incremental {
            keep_object(seen, out, drafts::gateway(seen, &options.gateway_class_name));
        }
        keep_object(seen, out, drafts::route(seen));
    }
    keep_serve_service(seen, out, active);
}

/// Keeps the Service that clients use when there is no Gateway, and points it at the cluster with most of the requests.
///
/// If the spec has renamed it, the old one is deleted once the new one exists. Under incremental upgrades none is
/// created, except to replace a renamed one. While the spec is held, none is created or deleted.
fn keep_serve_service(seen: &Observed, out: &mut Outcome, active: &Member) {
    // A Service from before upgrades became incremental still has its clients, but cannot split their requests.
    let busiest = match &seen.pending {
        Some(pending) if Shares::of(&seen.service.status).pending.traffic > 50 => pending,
        _ => active,
    };
    let draft = drafts::serve_service(seen, busiest);

    let existing = seen.network.iter().filter(|object| is_serve_service(object));
    let (current, renamed): (Vec<_>, Vec<_>) = existing.partition(|live| live.reference() == draft.target);
    let exists = !current.is_empty();

    // A Service under an old name goes on serving until its successor exists.
    for old in renamed.iter().filter(|old| !old.metadata.is_deleting()) {
        let written = if exists && !out.is_spec_held() {
            let deletion = Effect::delete(&Kind::SERVICE, &old.metadata);
            out.actions.delete(deletion, "Service")
        } else {
            Child::new(draft.clone()).keep_routing_current(old, &mut out.actions)
        };
        out.note(written);
    }

    let is_needed = seen.incremental().is_none() || !renamed.is_empty();
    if exists || (is_needed && !out.is_spec_held()) {
        keep_object(seen, out, draft);
    }
}

/// Creates the object, or updates the one that exists. While the spec is held, an update changes only the routing. A
/// failure becomes the service's cause.
fn keep_object(seen: &Observed, out: &mut Outcome, draft: Draft) {
    let cluster_services = seen.members().filter_map(|member| member.serve_service.as_ref());
    let mut existing = seen.network.iter().chain(cluster_services).map(Arc::as_ref);
    let live = existing.find(|live| live.reference() == draft.target);

    let child = Child::new(draft);
    let written = match live {
        Some(live) if out.is_spec_held() => child.keep_routing_current(live, &mut out.actions),
        _ => child.keep_current(live, &mut out.actions),
    };
    out.note(written);
}

/// Returns whether any of the service's Services, or its route, still sends requests to `cluster`.
pub(super) fn leads_to(seen: &Observed, cluster: &Meta) -> bool {
    seen.network.iter().any(|object| {
        if object.kind == Kind::SERVICE {
            selects(object, cluster)
        } else {
            has_backend(object, cluster)
        }
    })
}

fn selects(service: &Object, cluster: &Meta) -> bool {
    let selector = service.field::<ServiceSpec>("spec").selector.unwrap_or_default();
    selector.get(keys::CLUSTER) == Some(&cluster.name)
}

fn has_backend(route: &Object, cluster: &Meta) -> bool {
    let spec: Value = route.field("spec");
    let Some(backends) = spec["rules"][0]["backendRefs"].as_array() else {
        return false;
    };
    let service = serve_service_name(cluster);
    backends.iter().any(|backend| backend["name"] == service.name)
}

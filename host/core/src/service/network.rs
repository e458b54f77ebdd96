//! How requests reach a service's clusters: its Services, and for incremental upgrades its Gateway and route.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use rayprism_api::{Kind, Meta, Object, StringMap, keys};
use serde_json::{Value, json};

use super::member::{Member, serve_service_name};
use super::observe::Observed;
use super::outcome::Outcome;
use super::share::shares;
use crate::cause::{Cause, CauseKind};
use crate::child::Child;
use crate::decision::{Draft, Effect};
use crate::names::{short_label, string_map};

/// There is nothing until a cluster is active.
pub(super) fn keep_current(seen: &Observed, out: &mut Outcome) {
    let Some(active) = &seen.active else { return };
    // A spec that is not acted on may be wrong anywhere, so then only the way to the clusters is kept right.
    let is_held = out.spec_error.is_some();
    let incremental = seen.incremental().filter(|_| !is_held);
    let has_route = incremental.is_some() || seen.only(&Kind::HTTP_ROUTE).is_some();

    let mut drafts = vec![head_service(seen, active)];
    drafts.extend(
        seen.members()
            .filter(|_| has_route)
            .map(|member| cluster_serve_service(seen, member)),
    );
    drafts.extend(incremental.map(|options| gateway(seen, &options.gateway_class_name)));
    drafts.extend(has_route.then(|| route(seen)));
    drafts.into_iter().for_each(|draft| apply(seen, out, draft));
    keep_serve_service(seen, out, active);
}

fn keep_serve_service(seen: &Observed, out: &mut Outcome, active: &Member) {
    // One that was there before upgrades became incremental still has its clients, but cannot split their requests.
    let [_, pending] = shares(&seen.service.status);
    let draft = serve_service(
        seen,
        seen.pending.as_ref().filter(|_| pending.traffic > 50).unwrap_or(active),
    );
    let existing = seen
        .network
        .iter()
        .filter(|it| it.metadata.labels.contains_key(keys::SERVE));
    let (as_named, renamed): (Vec<_>, Vec<_>) = existing.partition(|live| live.reference() == draft.target);
    let is_held = out.spec_error.is_some();
    for old in renamed.iter().filter(|old| !old.metadata.is_deleting()) {
        let written = if as_named.is_empty() || is_held {
            Child::new(draft.clone()).keep_routing_current(old, &mut out.actions)
        } else {
            out.actions
                .delete(Effect::delete(&Kind::SERVICE, &old.metadata), "Service")
        };
        out.note(written);
    }
    if !as_named.is_empty() || (!is_held && (seen.incremental().is_none() || !renamed.is_empty())) {
        apply(seen, out, draft);
    }
}

fn apply(seen: &Observed, out: &mut Outcome, draft: Draft) {
    let of_clusters = seen.members().filter_map(|member| member.serve_service.as_ref());
    let live = seen
        .network
        .iter()
        .chain(of_clusters)
        .find(|live| live.reference() == draft.target);
    let child = Child::new(draft);
    let written = match live {
        Some(live) if out.spec_error.is_some() => child.keep_routing_current(live, &mut out.actions),
        live => child.keep_current(live.map(Arc::as_ref), &mut out.actions),
    };
    out.note(written);
}

fn child(seen: &Observed, kind: &Kind, ending: &str, mut body: Value) -> Draft {
    let service = &seen.service.metadata;
    json_patch::merge(&mut body, &json!({"metadata": {"labels": origin_labels(service)}}));
    Draft::child(
        kind,
        &format!("{}{ending}", service.name),
        (&Kind::RAY_SERVICE, service),
        body,
    )
}

fn origin_labels(owner: &Meta) -> StringMap {
    string_map([(keys::ORIGIN_NAME, &owner.name), (keys::ORIGIN_KIND, "RayService")])
}

fn head_service(seen: &Observed, active: &Member) -> Draft {
    let mut service = active.blueprint(seen.config).head_service_body(active.staying_head());
    let identifier = short_label(&format!("{}-head", seen.service.metadata.name));
    service.metadata.labels = Some(string_map([(keys::NODE_TYPE, "head"), (keys::IDENTIFIER, &identifier)]));
    child(seen, &Kind::SERVICE, "-head-svc", json!(service))
}

fn serve_service(seen: &Observed, member: &Member) -> Draft {
    let service = &seen.service.metadata;
    let mut custom = seen.spec.serve_service.as_deref().cloned().unwrap_or_default();
    let name = custom.metadata.name.take().filter(|name| !name.is_empty());
    let body = serve_service_body(seen, service, member, custom);
    let name = name.unwrap_or_else(|| serve_service_name(service).name);
    Draft::child(&Kind::SERVICE, &name, (&Kind::RAY_SERVICE, service), body)
}

fn cluster_serve_service(seen: &Observed, member: &Member) -> Draft {
    let body = serve_service_body(seen, member.metadata(), member, Default::default());
    member
        .blueprint(seen.config)
        .child(&Kind::SERVICE, &serve_service_name(member.metadata()).name, body)
}

fn serve_service_body(seen: &Observed, owner: &Meta, member: &Member, mut service: Service) -> Value {
    let labels = service.metadata.labels.get_or_insert_default();
    labels.extend(origin_labels(owner));
    labels.insert(keys::SERVE.to_owned(), short_label(&format!("{}-serve", owner.name)));
    service.status = None;

    let spec = service.spec.get_or_insert_default();
    spec.selector = Some(string_map([(keys::CLUSTER, member.name()), (keys::SERVE, "true")]));
    let head_type = Some(member.spec().head_group_spec.service_type.clone());
    spec.type_ = spec
        .type_
        .take()
        .into_iter()
        .chain(head_type)
        .find(|chosen| !chosen.is_empty());
    let (given, derived) = (
        spec.ports.take().unwrap_or_default(),
        member.blueprint(seen.config).serve_ports(),
    );
    let as_given = |port: &ServicePort| {
        given
            .iter()
            .find(|given| given.name == port.name)
            .unwrap_or(port)
            .clone()
    };
    spec.ports = Some(if derived.is_empty() {
        given.clone()
    } else {
        derived.iter().map(as_given).collect()
    });
    json!(service)
}

fn gateway(seen: &Observed, class: &str) -> Draft {
    let spec = json!({"gatewayClassName": class, "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]});
    child(seen, &Kind::GATEWAY, "-gateway", json!({"spec": spec}))
}

fn route(seen: &Observed) -> Draft {
    let Meta { name, namespace, .. } = &seen.service.metadata;
    let [active, pending] = shares(&seen.service.status);
    let backend = |(member, weight): (&Member, i32)| {
        let port = member.blueprint(seen.config).serve_port();
        json!({"name": serve_service_name(member.metadata()).name, "namespace": namespace, "port": port, "weight": weight})
    };
    // A Service that is missing or empty would spoil the route's status, even at no weight.
    let is_listed =
        |member: &&Member| pending.traffic > 0 || (member.serve_service.is_some() && member.can_take_requests());
    let pending = seen
        .pending
        .as_ref()
        .filter(is_listed)
        .map(|member| (member, pending.traffic));
    let active = seen
        .active
        .as_ref()
        .map(|member| (member, if pending.is_some() { active.traffic } else { 100 }));
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": Value::from_iter(active.into_iter().chain(pending).map(backend)),
    });
    let spec = json!({"parentRefs": [{"name": format!("{name}-gateway"), "namespace": namespace}], "rules": [rule]});
    child(seen, &Kind::HTTP_ROUTE, "-httproute", json!({"spec": spec}))
}

/// Whether any of the service's Services, or its route, still sends requests to that cluster.
pub(super) fn leads_to(seen: &Observed, cluster: &Meta) -> bool {
    let selects = |service: &Object| {
        let selector = service.field::<ServiceSpec>("spec").selector.unwrap_or_default();
        selector.get(keys::CLUSTER) == Some(&cluster.name)
    };
    let routes = |route: &Object| {
        let spec: Value = route.field("spec");
        let mut backends = spec["rules"][0]["backendRefs"].as_array().into_iter().flatten();
        backends.any(|it| it["name"] == serve_service_name(cluster).name)
    };
    seen.network.iter().any(|object| {
        if object.kind == Kind::SERVICE {
            selects(object)
        } else {
            routes(object)
        }
    })
}

/// Whether the route has the weights that the status gives, and the Gateway's controller has seen them.
pub(super) fn is_route_current(seen: &Observed) -> bool {
    seen.only(&Kind::HTTP_ROUTE).is_some_and(|live| {
        let is_stale = |it: &Value| {
            it["observedGeneration"]
                .as_i64()
                .is_some_and(|it| it < live.metadata.generation)
        };
        Child::new(route(seen)).routes_like(live) && !conditions(live).iter().any(is_stale)
    })
}

/// The error is why the Gateway cannot be relied on to move requests.
pub(super) fn check_gateway(seen: &Observed) -> Result<(), Cause> {
    check_conditions(seen, &Kind::GATEWAY, ["Accepted", "Programmed"])?;
    check_conditions(seen, &Kind::HTTP_ROUTE, ["Accepted", "ResolvedRefs"])
}

fn check_conditions(seen: &Observed, kind: &Kind, needed: [&str; 2]) -> Result<(), Cause> {
    let Some(object) = seen.only(kind) else {
        return Err(CauseKind::GatewayNotReady.because(format!("There is no {}.", kind.kind)));
    };
    let conditions = conditions(object);
    for name in needed {
        let condition = conditions
            .iter()
            .find(|condition| condition["type"] == name)
            .unwrap_or(&Value::Null);
        if condition["status"] != "True" {
            let message = condition["message"].as_str().unwrap_or("no controller has taken it up");
            return Err(CauseKind::GatewayNotReady.because(format!("{} is not {name}: {message}", object.reference())));
        }
    }
    Ok(())
}

/// A route has them for each of its Gateways.
fn conditions(object: &Object) -> Vec<Value> {
    let status: Value = object.field("status");
    let holder = status["parents"].get(0).unwrap_or(&status);
    holder["conditions"].as_array().cloned().unwrap_or_default()
}

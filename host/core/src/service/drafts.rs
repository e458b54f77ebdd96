//! A service's Services, Gateway and route, as they should be.

use k8s_openapi::api::core::v1::{Service, ServicePort};
use rayprism_api::{Kind, Meta, StringMap, keys};
use serde_json::{Value, json};

use super::member::{Member, serve_service_name};
use super::observe::Observed;
use super::share::Shares;
use crate::decision::Draft;
use crate::names::{short_label, string_map};

/// Returns the Service that leads to the active cluster's head.
pub(super) fn head_service(seen: &Observed, active: &Member) -> Draft {
    let name = &seen.service.metadata.name;
    let mut service = active.blueprint(seen.config).head_service_body(active.staying_head());
    let identifier = short_label(&format!("{name}-head"));
    service.metadata.labels = Some(string_map([(keys::NODE_TYPE, "head"), (keys::IDENTIFIER, &identifier)]));
    labelled_child(seen, &Kind::SERVICE, &format!("{name}-head-svc"), json!(service))
}

/// Returns the service's own serve Service, which is made from the spec's `serveService` and selects `member`.
pub(super) fn serve_service(seen: &Observed, member: &Member) -> Draft {
    let owner = &seen.service.metadata;
    let mut template = seen.spec.serve_service.as_deref().cloned().unwrap_or_default();
    let name = match template.metadata.name.take() {
        Some(name) if !name.is_empty() => name,
        _ => serve_service_name(owner).name,
    };
    let body = serve_service_body(seen, owner, member, template);
    Draft::child(&Kind::SERVICE, &name, (&Kind::RAY_SERVICE, owner), body)
}

/// Returns the serve Service of one cluster, which is a backend of the route and goes with that cluster.
pub(super) fn cluster_serve_service(seen: &Observed, member: &Member) -> Draft {
    let name = serve_service_name(member.metadata()).name;
    let body = serve_service_body(seen, member.metadata(), member, Service::default());
    member.blueprint(seen.config).child(&Kind::SERVICE, &name, body)
}

/// Completes `service`, a template, as a Service that selects the Pods of `member` that take requests.
///
/// Its labels name `owner`, which is the RayService or the cluster. Its type is the template's, or else the head's.
fn serve_service_body(seen: &Observed, owner: &Meta, member: &Member, mut service: Service) -> Value {
    let labels = service.metadata.labels.get_or_insert_default();
    labels.extend(origin_labels(owner));
    labels.insert(keys::SERVE.to_owned(), short_label(&format!("{}-serve", owner.name)));
    service.status = None;

    let spec = service.spec.get_or_insert_default();
    spec.selector = Some(string_map([(keys::CLUSTER, member.name()), (keys::SERVE, "true")]));

    let head_type = &member.spec().head_group_spec.service_type;
    spec.type_ = match spec.type_.take() {
        Some(given) if !given.is_empty() => Some(given),
        _ if !head_type.is_empty() => Some(head_type.clone()),
        _ => None,
    };

    let given_ports = spec.ports.take().unwrap_or_default();
    let blueprint = member.blueprint(seen.config);
    let mut ports = merge_ports(given_ports, &blueprint.serve_ports());
    blueprint.aim_at_proxies(&mut ports);
    spec.ports = Some(ports);
    json!(service)
}

/// Returns the cluster's serve ports, each replaced by the given port of the same name. Other given ports are dropped.
/// If the cluster declares none, the given ports stand as they are.
fn merge_ports(given: Vec<ServicePort>, of_cluster: &[ServicePort]) -> Vec<ServicePort> {
    if of_cluster.is_empty() {
        return given;
    }
    let as_given = |port: &ServicePort| {
        let replacement = given.iter().find(|given| given.name == port.name);
        replacement.unwrap_or(port).clone()
    };
    of_cluster.iter().map(as_given).collect()
}

pub(super) fn gateway(seen: &Observed, class: &str) -> Draft {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": seen.settings.gateway_port});
    let body = json!({"spec": {"gatewayClassName": class, "listeners": [listener]}});
    labelled_child(seen, &Kind::GATEWAY, &gateway_name(seen), body)
}

pub(super) fn gateway_name(seen: &Observed) -> String {
    format!("{}-gateway", seen.service.metadata.name)
}

/// Returns the route, with the weights that the stored status gives.
pub(super) fn route(seen: &Observed) -> Draft {
    let Meta { name, namespace, .. } = &seen.service.metadata;
    let parent = json!({"name": gateway_name(seen), "namespace": namespace});
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": backends(seen),
    });
    let body = json!({"spec": {"parentRefs": [parent], "rules": [rule]}});
    labelled_child(seen, &Kind::HTTP_ROUTE, &format!("{name}-httproute"), body)
}

/// Returns the route's backends, weighted by the stored shares. The pending cluster is listed only if it has a share of
/// the requests, or could take some. If it is not listed, the active one has the whole weight.
fn backends(seen: &Observed) -> Vec<Value> {
    let shares = Shares::of(&seen.service.status);
    // A Service that is missing or empty would spoil the route's status, even at no weight.
    let listed_pending = seen.pending.as_ref().filter(|pending| {
        shares.pending.traffic > 0 || (pending.serve_service.is_some() && pending.can_take_requests())
    });

    let mut backends = Vec::new();
    if let Some(active) = &seen.active {
        let weight = if listed_pending.is_some() {
            shares.active.traffic
        } else {
            100
        };
        backends.push(backend(seen, active, weight));
    }
    if let Some(pending) = listed_pending {
        backends.push(backend(seen, pending, shares.pending.traffic));
    }
    backends
}

fn backend(seen: &Observed, member: &Member, weight: i32) -> Value {
    let blueprint = member.blueprint(seen.config);
    json!({
        "name": serve_service_name(member.metadata()).name,
        "namespace": seen.service.metadata.namespace,
        "port": blueprint.http_service_port().unwrap_or(blueprint.serve_port().into()),
        "weight": weight,
    })
}

/// Completes `body` as an object that the service controls, and whose labels say so.
fn labelled_child(seen: &Observed, kind: &Kind, name: &str, mut body: Value) -> Draft {
    let owner = &seen.service.metadata;
    json_patch::merge(&mut body, &json!({"metadata": {"labels": origin_labels(owner)}}));
    Draft::child(kind, name, (&Kind::RAY_SERVICE, owner), body)
}

fn origin_labels(owner: &Meta) -> StringMap {
    string_map([(keys::ORIGIN_NAME, &owner.name), (keys::ORIGIN_KIND, "RayService")])
}

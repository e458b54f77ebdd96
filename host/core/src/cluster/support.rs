//! Creating what a cluster needs besides its Pods, and keeping it current.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use rayprism_api::{Kind, Object};
use serde_json::{Map, Value, json};

use super::{Observed, Outcome};
use crate::{Draft, Effect, RefusalCause, gang};

/// Whether Pods may be created: nothing that they need is missing.
pub(super) fn ensure_support(seen: &Observed, out: &mut Outcome, support: &[(Draft, Option<Arc<Object>>)]) -> bool {
    if let Err(cause) = seen.blueprint().serve_service() {
        out.fail(None, "FailedToCreateService", cause.to_string());
    }
    warn_of_exposed_ports(seen, out);
    if seen.config.operator_namespace.is_none() && seen.blueprint().needs_isolation() {
        let cause = "a NetworkPolicy would also shut out the operator, which calls Ray through the API server";
        out.actions.warn(
            "DashboardOpen",
            format!("Any Pod may be able to use this idle cluster: {cause}"),
        );
    }
    for (draft, live) in support {
        match live {
            Some(live) => _ = update(seen, live, draft).map(|update| out.actions.update(update, &live.kind.kind)),
            None => create(out, draft),
        }
    }
    out.failure.is_none()
}

/// Whoever declares only some of the head's ports may mean to keep the others private.
fn warn_of_exposed_ports(seen: &Observed, out: &mut Outcome) {
    let Some((Draft { target, body }, live)) = seen.head_service() else {
        return;
    };
    let Some(kind @ ("NodePort" | "LoadBalancer")) = body["spec"]["type"].as_str() else {
        return;
    };
    let present = live
        .as_ref()
        .map(|live| live.field::<ServiceSpec>("spec").ports.unwrap_or_default());
    let is_open = |port: &ServicePort| {
        present
            .as_ref()
            .is_some_and(|all| all.iter().any(|it| it.port == port.port))
    };
    for ServicePort { port, .. } in seen.blueprint().undeclared_ports().into_iter().filter(is_open) {
        let remedy = "Remove the port, and then replace the workers that were sent there";
        out.actions.warn(
            "PortExposed",
            format!("{target} is a {kind} with the undeclared port {port}. {remedy}"),
        );
    }
}

fn create(out: &mut Outcome, draft: &Draft) {
    let (target, noun) = (&draft.target, &draft.target.kind.kind);
    let Err(refusal) = out.actions.attempt(Effect::Create(draft.clone())) else {
        return out
            .actions
            .report(&format!("Created{noun}"), format!("Created {target}"));
    };
    // A user may provide these under the expected name. Another cluster's could vanish at any moment.
    let provided = [Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::ROLE, Kind::ROLE_BINDING].contains(&target.kind)
        && matches!(&refusal.cause, RefusalCause::NameTaken(holder) if holder != "RayCluster");
    let warning = format!("FailedToCreate{noun}");
    if [Kind::INGRESS, Kind::ROUTE, Kind::NETWORK_POLICY].contains(&target.kind) {
        out.actions.warn(&warning, refusal.message);
    } else if !provided {
        out.fail(None, &warning, refusal.message);
    }
}

/// Only Services, the Ingress and Volcano's PodGroup follow the spec. The rest stay as they were made.
fn update(seen: &Observed, live: &Object, draft: &Draft) -> Option<Effect> {
    match &live.kind {
        kind if *kind == Kind::SERVICE => seen.blueprint().service_update(live, draft),
        kind if *kind == Kind::INGRESS => ingress_update(live, &draft.body),
        kind if *kind == Kind::VOLCANO_GROUP => gang::resize(live, &draft.body["spec"]),
        _ => None,
    }
}

/// Labels, annotations and a class that others have added stay, or we would fight the ingress controller over them.
fn ingress_update(live: &Object, desired: &Value) -> Option<Effect> {
    let current = json!(live);
    let covers = |field: &str| {
        let wanted = desired["metadata"][field].as_object().into_iter().flatten();
        wanted
            .into_iter()
            .all(|(key, value)| current["metadata"][field][key] == *value)
    };
    let fields = ["rules", "tls"]
        .into_iter()
        .chain(desired["spec"].get("ingressClassName").map(|_| "ingressClassName"));
    let spec: Map<_, _> = fields
        .map(|field| (field.to_owned(), desired["spec"][field].clone()))
        .collect();
    let is_current =
        covers("labels") && covers("annotations") && spec.iter().all(|(field, value)| current["spec"][field] == *value);
    let metadata = json!({"labels": desired["metadata"]["labels"], "annotations": desired["metadata"]["annotations"]});
    (!is_current).then(|| Effect::patch(&live.kind, &live.metadata, json!({"metadata": metadata, "spec": spec})))
}

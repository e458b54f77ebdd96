//! Creating what a cluster needs besides its Pods, and keeping it current.

use k8s_openapi::api::core::v1::ServiceSpec;
use rayprism_api::{Kind, Object};

use super::observe::{Observed, Support};
use super::outcome::Outcome;
use crate::cause::CauseKind;
use crate::child::Child;
use crate::decision::{Draft, Effect};
use crate::failed_writes::WriteError;
use crate::gang;

/// A user may provide an object of these kinds under the expected name.
const MAY_BE_PROVIDED: [Kind; 4] = [Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::ROLE, Kind::ROLE_BINDING];
/// Pods run without an object of these kinds.
const OPTIONAL: [Kind; 3] = [Kind::INGRESS, Kind::ROUTE, Kind::NETWORK_POLICY];

/// An object that Pods need, and that cannot be created, becomes `out.failure`.
pub(super) fn ensure_support(seen: &Observed, out: &mut Outcome, support: &[Support]) {
    if let Err(violation) = seen.blueprint().serve_service() {
        out.fail(
            "FailedToCreateService",
            CauseKind::InvalidSpec.because(violation.to_string()),
        );
    }
    warn_of_exposed_ports(seen, out);
    if seen.config.operator_namespace.is_none() && seen.blueprint().needs_isolation() {
        let cause = "a NetworkPolicy would also shut out the operator, which calls Ray through the API server";
        out.actions.warn(
            "DashboardOpen",
            format!("Any Pod may be able to use this idle cluster: {cause}"),
        );
    }
    for Support { draft, live } in support {
        let live = live.as_deref();
        // An update that fails gets a warning, and the object serves as it is meanwhile.
        match (as_child(seen, draft, live), live) {
            (Some(child), Some(_)) => _ = child.keep_current(live, &mut out.actions),
            (Some(child), None) => create(out, child.into_stamped_draft()),
            (None, Some(live)) => resize_pod_group(out, live, draft),
            (None, None) => create(out, draft.clone()),
        }
    }
}

/// Services and the Ingress follow the spec. Other objects stay as they were made, except for a PodGroup's size.
fn as_child(seen: &Observed, draft: &Draft, live: Option<&Object>) -> Option<Child> {
    if draft.target.kind == Kind::SERVICE {
        Some(seen.blueprint().service_child(draft.clone(), live))
    } else if draft.target.kind == Kind::INGRESS {
        Some(Child::new(draft.clone()))
    } else {
        None
    }
}

/// Keeps a Volcano PodGroup at its cluster's size. As under KubeRay, that of scheduler-plugins keeps its first size.
fn resize_pod_group(out: &mut Outcome, live: &Object, draft: &Draft) {
    if live.kind == Kind::VOLCANO_GROUP
        && let Some(resize) = gang::resize_patch(live, &draft.body["spec"])
    {
        _ = out.actions.update(resize, &live.kind.kind);
    }
}

fn create(out: &mut Outcome, draft: Draft) {
    let target = draft.target.clone();
    let noun = &target.kind.kind;
    let Err(failure) = out.actions.attempt(Effect::Create(draft)) else {
        out.actions
            .report(&format!("Created{noun}"), format!("Created {target}"));
        return;
    };
    // An object that another cluster holds could vanish at any moment, so it does not count as provided.
    let is_held_by_user = matches!(&failure.error, WriteError::NameTaken(holder) if holder != "RayCluster");
    if is_held_by_user && MAY_BE_PROVIDED.contains(&target.kind) {
        return;
    }
    let warning = format!("FailedToCreate{noun}");
    if OPTIONAL.contains(&target.kind) {
        out.actions.warn(&warning, failure.cause.message);
    } else {
        out.fail(&warning, failure.cause);
    }
}

/// Whoever declares only some of the head's ports may mean to keep the others private.
fn warn_of_exposed_ports(seen: &Observed, out: &mut Outcome) {
    let Some(Support {
        draft,
        live: Some(live),
    }) = seen.head_service()
    else {
        return;
    };
    let Some(service_type @ ("NodePort" | "LoadBalancer")) = draft.body["spec"]["type"].as_str() else {
        return;
    };
    let open_ports = live.field::<ServiceSpec>("spec").ports.unwrap_or_default();
    for undeclared in seen.blueprint().undeclared_ports() {
        if open_ports.iter().any(|open| open.port == undeclared.port) {
            let message = format!(
                "{} is a {service_type} with the undeclared port {}. Remove the port, and then replace the workers \
                 that were sent there",
                draft.target, undeclared.port
            );
            out.actions.warn("PortExposed", message);
        }
    }
}

//! What the Gateway's controller says of a service's Gateway and route.

use rayprism_api::{Kind, Object};
use serde_json::Value;

use super::drafts;
use super::observe::Observed;
use crate::cause::{Cause, CauseKind};
use crate::child::Child;

/// Checks that the Gateway and the route exist, and that their conditions say that they work. Whether those conditions
/// are about the route's latest weights is for `is_route_current` to say.
pub(super) fn check(seen: &Observed) -> Result<(), Cause> {
    let gateway = seen.gateway().ok_or_else(|| missing(&Kind::GATEWAY))?;
    check_condition(gateway, "Accepted")?;
    check_condition(gateway, "Programmed")?;

    let route = seen.route().ok_or_else(|| missing(&Kind::HTTP_ROUTE))?;
    check_condition(route, "Accepted")?;
    check_condition(route, "ResolvedRefs")
}

/// Returns whether the route has the weights that the stored status gives, and none of its conditions is about an
/// earlier generation. A condition that names no generation counts as current.
pub(super) fn is_route_current(seen: &Observed) -> bool {
    let Some(route) = seen.route() else { return false };
    let is_stale = |condition: &Value| match condition["observedGeneration"].as_i64() {
        Some(observed) => observed < route.metadata.generation,
        None => false,
    };
    Child::new(drafts::route(seen)).routes_like(route) && !conditions(route).iter().any(is_stale)
}

fn missing(kind: &Kind) -> Cause {
    CauseKind::GatewayNotReady.because(format!("There is no {}.", kind.kind))
}

fn check_condition(object: &Object, name: &str) -> Result<(), Cause> {
    let mut conditions = conditions(object).into_iter();
    let condition = conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or_default();
    if condition["status"] == "True" {
        return Ok(());
    }
    let detail = condition["message"].as_str().unwrap_or("no controller has taken it up");
    let message = format!("{} is not {name}: {detail}", object.reference());
    Err(CauseKind::GatewayNotReady.because(message))
}

/// Returns the conditions of a Gateway or a route. A route has a list for each of its Gateways, and only the first list
/// is read, since our routes name one Gateway.
fn conditions(object: &Object) -> Vec<Value> {
    let status: Value = object.field("status");
    let holder = status["parents"].get(0).unwrap_or(&status);
    holder["conditions"].as_array().cloned().unwrap_or_default()
}

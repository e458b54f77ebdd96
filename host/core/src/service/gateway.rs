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
    let conditions = conditions_in(&gateway.field("status"));
    check_conditions(gateway, &conditions, ["Accepted", "Programmed"])?;

    let route = seen.route().ok_or_else(|| missing(&Kind::HTTP_ROUTE))?;
    check_route(route, &route_conditions(seen, route))
}

/// Returns whether the route has the weights that the stored status gives, and its controller has seen them.
pub(super) fn is_route_current(seen: &Observed) -> bool {
    let Some(route) = seen.route() else { return false };
    Child::new(drafts::route(seen)).routes_like(route) && is_current(route, &route_conditions(seen, route))
}

fn missing(kind: &Kind) -> Cause {
    CauseKind::GatewayNotReady.because(format!("There is no {}.", kind.kind))
}

fn check_route(route: &Object, conditions: &[Value]) -> Result<(), Cause> {
    check_conditions(route, conditions, ["Accepted", "ResolvedRefs"])
}

fn check_conditions(object: &Object, conditions: &[Value], names: [&str; 2]) -> Result<(), Cause> {
    for name in names {
        let condition = conditions.iter().find(|condition| condition["type"] == name);
        let condition = condition.unwrap_or(&Value::Null);
        if condition["status"] != "True" {
            let detail = condition["message"].as_str().unwrap_or("no controller has taken it up");
            let message = format!("{} is not {name}: {detail}", object.reference());
            return Err(CauseKind::GatewayNotReady.because(message));
        }
    }
    Ok(())
}

/// Returns whether none of the conditions is about an earlier generation. One that names no generation counts as
/// current.
fn is_current(route: &Object, conditions: &[Value]) -> bool {
    let mut generations = conditions
        .iter()
        .filter_map(|condition| condition["observedGeneration"].as_i64());
    generations.all(|observed| observed >= route.metadata.generation)
}

/// Returns the conditions of the route's best entry for our Gateway: a current one before a stale one, and then one
/// that works before one that does not. Each controller writes its own entry, and leaves it behind when it is replaced.
fn route_conditions(seen: &Observed, route: &Object) -> Vec<Value> {
    let status: Value = route.field("status");
    let gateway = drafts::gateway_name(seen);
    let entries = status["parents"].as_array().into_iter().flatten();
    entries
        .filter(|entry| entry["parentRef"]["name"].as_str().is_none_or(|name| name == gateway))
        .map(conditions_in)
        .filter(|conditions| !conditions.is_empty())
        .max_by_key(|conditions| (is_current(route, conditions), check_route(route, conditions).is_ok()))
        .unwrap_or_default()
}

fn conditions_in(holder: &Value) -> Vec<Value> {
    holder["conditions"].as_array().cloned().unwrap_or_default()
}

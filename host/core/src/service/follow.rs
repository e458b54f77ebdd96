//! Keeping a Service, a Gateway or a route in step with its RayService.
//!
//! Each carries the form in which it was last written, as with `kubectl apply`. So a field that the spec drops is
//! removed, and what the API server or a load balancer has added stays.

use rayprism_api::{Kind, Object, keys};
use serde_json::{Value, json};

use crate::{Draft, Effect};

/// The fields of a spec that say where requests go.
const ROUTING: [&str; 2] = ["selector", "rules"];

/// The part of an object that follows the spec. An address cannot change once it has been given.
fn form(Draft { body, .. }: &Draft) -> Value {
    let tags = |field: &str| body["metadata"].get(field).cloned().unwrap_or(json!({}));
    let mut form =
        json!({"metadata": {"labels": tags("labels"), "annotations": tags("annotations")}, "spec": body["spec"]});
    json_patch::merge(&mut form, &json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    form
}

pub(super) fn with_form(mut draft: Draft) -> Draft {
    draft.body["metadata"]["annotations"][keys::APPLIED_FORM] = json!(form(&draft).to_string());
    draft
}

/// What makes `live` follow `desired`; with `only_routing`, just in where it sends requests.
pub(super) fn update(live: &Object, desired: &Draft, only_routing: bool) -> Option<Effect> {
    let (form, spec) = (form(desired), live.field::<Value>("spec"));
    let earlier = live
        .metadata
        .annotation(keys::APPLIED_FORM)
        .and_then(|it| serde_json::from_str::<Value>(it).ok());
    let leads_as_asked = leads_as_asked(live, desired);
    if live.metadata.is_deleting() || (leads_as_asked && (only_routing || earlier.as_ref() == Some(&form))) {
        return None;
    }
    let mut patch = match &earlier {
        _ if only_routing => json!({}),
        // Taking over is no edit, and must not open a port to the outside.
        None if leads_as_asked => json!({"metadata": form["metadata"]}),
        // A headless Service cannot change its type, so it is made again.
        _ if spec["clusterIP"] == "None" && form["spec"]["type"].as_str().is_some_and(|it| it != "ClusterIP") => {
            return Some(Effect::delete(&Kind::SERVICE, &live.metadata));
        }
        earlier => replacing(earlier.as_ref().unwrap_or(&Value::Null), &form),
    };
    for field in ROUTING
        .into_iter()
        .filter(|field| !leads_as_asked && form["spec"].get(field).is_some())
    {
        patch["spec"][field] = replacing(&spec[field], &form["spec"][field]);
    }
    if !only_routing {
        patch["metadata"]["annotations"][keys::APPLIED_FORM] = json!(form.to_string());
    }
    Some(Effect::patch(&live.kind, &live.metadata, patch))
}

pub(super) fn leads_as_asked(live: &Object, desired: &Draft) -> bool {
    let spec: Value = live.field("spec");
    ROUTING
        .into_iter()
        .all(|field| has_all(&spec[field], &desired.body["spec"][field]))
}

/// Whether `live` is `wanted`, but for the defaults that the API server adds.
fn has_all(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| has_all(&live[name], field)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| has_all(item, wanted))
        }
        _ => live == wanted,
    }
}

/// A merge patch that sets all of `new`, and removes what only `old` has.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(fields)) = (old, new) else {
        return new.clone();
    };
    let removed = old_fields.keys().map(|name| (name, Value::Null));
    removed
        .chain(fields.iter().map(|(name, field)| (name, replacing(&old[name], field))))
        .collect()
}

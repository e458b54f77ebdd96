//! Applying a policy's patch, and telling what it changed.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::cluster::{bounded_patch, changed_to, path_outside};
use rayprism_api::json::parse_strict;
use rayprism_api::policy::Lifecycle;
use rayprism_api::{Json, Meta, RayJobSpec, Violation, keys, validate};
use serde_json::{Map, Value};

use super::pods::Summary;
use super::{Reach, Workload};

/// One value that a patch has set or removed.
pub(super) struct Edit {
    /// A path into the subject. The items of a list go by their names, if they have any.
    pub field: String,
    pub value: Value,
    pub replaces: bool,
}

/// `workload` after `patch`, or `None` if that changes nothing within its reach. The error says what is wrong with it.
pub(super) fn apply(
    workload: &Workload,
    summary: &Summary,
    patch: &Json,
) -> Result<Option<(Workload, Vec<Edit>)>, Violation> {
    let Some((before, after)) = patched(workload, summary, patch)? else { return Ok(None) };
    let edits = edits_between(&before, &after);
    Ok(Some((changed(workload.clone(), &before, after)?, edits)))
}

/// What `patch` would change, whether or not the result is valid.
pub(super) fn edits_of(workload: &Workload, summary: &Summary, patch: &Json) -> Vec<Edit> {
    patched(workload, summary, patch)
        .ok()
        .flatten()
        .map(|(before, after)| edits_between(&before, &after))
        .unwrap_or_default()
}

/// The parts of the workload that `patch` names, before and after it, if they differ.
fn patched(workload: &Workload, summary: &Summary, patch: &Json) -> Result<Option<(Value, Value)>, Violation> {
    if patch.text() == "[]" {
        return Ok(None);
    }
    let mut patch = bounded_patch(patch, &roots(summary, &Reach::ALL), "what a policy may change")?;
    let open = roots(summary, &workload.reach);
    patch.0.retain(|operation| path_outside(operation, &open).is_none());
    let is_named = |part: &str| {
        patch.iter().any(|operation| {
            matches!(operation, PatchOperation::Copy(_) | PatchOperation::Move(_))
                || operation.path().as_str().split('/').nth(1) == Some(part)
        })
    };
    let before = workload.document(is_named);
    let mut after = before.clone();
    json_patch::patch_unsafe(&mut after, &patch).map_err(|error| Violation::new("", error))?;
    Ok((before != after).then_some((before, after)))
}

fn edits_between(before: &Value, after: &Value) -> Vec<Edit> {
    let mut edits = Vec::new();
    diff("", before, after, &mut edits);
    edits
}

fn roots(summary: &Summary, reach: &Reach) -> Vec<String> {
    let is_open = |role: &str| role == "other" || reach.cluster_templates;
    let templates = summary.pods.iter().filter(|pods| is_open(pods.role));
    let templates = templates.flat_map(|pods| ["metadata", "spec"].map(|part| format!("{}/{part}", pods.pointer)));
    let cluster = ["spec", "metadata/labels", "metadata/annotations"].map(|part| format!("/cluster/{part}"));
    let lifecycle = Lifecycle::FIELDS.map(|field| format!("/owner/spec/{field}"));
    templates
        .chain(cluster.into_iter().filter(|_| reach.cluster))
        .chain(lifecycle.into_iter().filter(|_| reach.lifecycle))
        .chain(reach.request.then(|| "/request".to_owned()))
        .collect()
}

/// Each part that differs must still be valid.
fn changed(mut workload: Workload, before: &Value, mut after: Value) -> Result<Workload, Violation> {
    let mut take =
        |pointer: &str| after.pointer_mut(pointer).map(Value::take).filter(|it| Some(it) != before.pointer(pointer));
    if let Some(owner) = take("/owner") {
        check_lifecycle(&before["owner"]["spec"], &owner["spec"])?;
        workload.owner = Json::of(&owner);
    }
    if let Some(document) = take("/cluster") {
        workload.cluster = workload.cluster.map(|cluster| changed_to(cluster, document)).transpose()?;
    }
    for (index, other) in workload.templates.iter_mut().enumerate() {
        let Some(template) = take(&format!("/templates/{index}")) else { continue };
        other.template = Json::of(&template);
        // A mode's template may have fields that we do not know, and those are not the policy's fault.
        let strictly = |template| parse_strict::<PodTemplateSpec>(template, &other.name).map(drop);
        strictly(template)
            .or_else(|wrong| strictly(before["templates"][index].clone()).map_or(Ok(()), |()| Err(wrong)))?;
    }
    if before.get("request").is_some()
        && let Some(request) = take("/request")
    {
        let is_hosts = |field: &str| request.pointer(field) == before["request"].pointer(field);
        let uid = format!("/metadata/{}", keys::RAYJOB_UID.replace('/', "~1"));
        if !request["entrypoint"].is_string() || !["/submission_id", "/job_id", &uid].into_iter().all(is_hosts) {
            return Err(Violation::new("request", "must keep an entrypoint, and its ids are the host's to set"));
        }
        workload.request = Some(Json::of(&request));
    }
    Ok(workload)
}

fn check_lifecycle(before: &Value, after: &Value) -> Result<(), Violation> {
    let violations =
        |spec: &Value| Ok(validate::job(&Meta::default(), &parse_strict::<RayJobSpec>(spec.clone(), "spec")?));
    // The owner is shown without its cluster, so some rules were broken before.
    let known: Vec<_> = violations(before)?;
    violations(after)?.into_iter().find(|violation| !known.contains(violation)).map_or(Ok(()), Err)
}

fn diff(field: &str, before: &Value, after: &Value, edits: &mut Vec<Edit>) {
    let (no_fields, no_items) = (Map::new(), Vec::new());
    let edit = |field| Edit { field, value: after.clone(), replaces: !before.is_null() };
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_) | Value::Null, Value::Object(new)) if !new.is_empty() || !before.is_null() => {
            let removed = before.as_object().unwrap_or(&no_fields).keys().filter(|key| !new.contains_key(*key));
            for key in new.keys().chain(removed) {
                diff(format!("{field}.{key}").trim_start_matches('.'), &before[key], &after[key], edits);
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(new)) if !new.is_empty() => {
            let old = before.as_array().unwrap_or(&no_items);
            let (old_keys, new_keys) = (item_keys(old), item_keys(new));
            let at = |key: &String| format!("{field}[{key}]");
            for (key, item) in new_keys.iter().zip(new) {
                match old_keys.iter().position(|other| other == key) {
                    Some(index) => diff(&at(key), &old[index], item, edits),
                    None => edits.push(Edit { field: at(key), value: item.clone(), replaces: false }),
                }
            }
            let removed = old_keys.iter().filter(|key| !new_keys.contains(key));
            edits.extend(removed.map(|key| Edit { field: at(key), value: Value::Null, replaces: true }));
            // The same items in another order.
            if old_keys != new_keys && old.len() == new.len() && old_keys.iter().all(|key| new_keys.contains(key)) {
                edits.push(edit(field.to_owned()));
            }
        }
        _ => edits.push(edit(field.to_owned())),
    }
}

/// Each item's name, or its index if it has none or an earlier item has the same.
fn item_keys(items: &[Value]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let key = |(index, item): (usize, &Value)| {
        item["name"].as_str().map(String::from).filter(|name| seen.insert(name.clone())).unwrap_or(index.to_string())
    };
    items.iter().enumerate().map(key).collect()
}

impl Edit {
    /// Whether one of the two fields is the other, or lies within it.
    pub fn overlaps(&self, other: &Self) -> bool {
        let holds = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        holds(&self.field, &other.field) || holds(&other.field, &self.field)
    }
}

/// Each value that differs between the two, by its field.
pub fn changes(before: &Workload, after: &Workload) -> BTreeMap<String, Value> {
    let edits = edits_between(&before.document(|_| true), &after.document(|_| true));
    edits.into_iter().map(|edit| (before.spell(&edit.field).0, edit.value)).collect()
}

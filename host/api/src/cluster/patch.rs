//! Applying a guest's JSON Patch to the cluster that a workload asks for.

use std::fmt::Display;
use std::sync::Arc;

use json_patch::{Patch, PatchOperation};
use serde_json::Value;

use super::spec::RayClusterSpec;
use super::status::RayCluster;
use crate::json::{Json, parse_strict};
use crate::object::{Meta, StringMap};
use crate::validate::{self, Violation};
use crate::{keys, text};

/// A patch may have only this many `copy` operations, since each can double the document.
const MAX_COPIES: usize = 4;
/// What a mode may change in its job's cluster.
const PATCHABLE: [&str; 3] = ["/spec", "/metadata/labels", "/metadata/annotations"];
/// The labels that say whom a cluster belongs to. No patch may change or remove them.
const HOST_LABELS: [&str; 3] = [keys::ORIGIN_NAME, keys::ORIGIN_KIND, keys::SUBMISSION_MODE];

/// Returns `desired` after `patch`, if the patch stays within bounds and the result is a valid cluster.
pub fn patched(desired: &Json, patch: &Json) -> Result<RayCluster, Violation> {
    let mut cluster: RayCluster = desired.parse("")?;
    let patch = bounded_patch(patch, &PATCHABLE, "the spec, the labels and the annotations")?;
    if patch.is_empty() {
        return Ok(cluster);
    }
    let mut document = desired.value();
    json_patch::patch(&mut document, &patch).map_err(invalid)?;
    change_to(&mut cluster, document, |spec| parse_strict(spec, "spec").map(Arc::new))?;
    Ok(cluster)
}

/// Gives `cluster` the spec, the labels and the annotations of `document`, and returns that spec.
///
/// Fails if the result is not a valid cluster, changes one of `HOST_LABELS`, or has one of `keys::RECORDS`. `cluster` may
/// then have the new labels and annotations already.
pub fn change_to(
    cluster: &mut RayCluster,
    mut document: Value,
    parse_spec: impl FnOnce(Value) -> Result<Arc<RayClusterSpec>, Violation>,
) -> Result<Arc<RayClusterSpec>, Violation> {
    let labels = parse_tags(&document, "labels")?;
    let annotations = parse_tags(&document, "annotations")?;
    check_labels(&cluster.metadata, &labels)?;
    if let Some(key) = keys::RECORDS.into_iter().find(|key| annotations.contains_key(*key)) {
        return Err(invalid(format!("the annotation {key} is the host's to set")));
    }
    cluster.metadata.labels = labels.into();
    cluster.metadata.annotations = annotations.into();

    let spec = parse_spec(document["spec"].take())?;
    let violations = validate::cluster(&cluster.metadata, &spec);
    if !violations.is_empty() {
        return Err(invalid(validate::describe(&violations)));
    }
    cluster.spec = Json::of(&spec);
    Ok(spec)
}

/// Parses the document's `labels` or its `annotations`.
fn parse_tags(document: &Value, field: &str) -> Result<StringMap, Violation> {
    match document["metadata"].get(field) {
        Some(tags) => parse_strict(tags.clone(), &format!("metadata.{field}")),
        None => Ok(StringMap::new()),
    }
}

/// Checks that the patched `labels` are valid, and that each of `HOST_LABELS` that `before` has keeps its value.
fn check_labels(before: &Meta, labels: &StringMap) -> Result<(), Violation> {
    for (key, value) in labels {
        if !text::is_label(key, value) {
            return Err(invalid(format!("{key:?} is not a valid label")));
        }
    }
    for (key, value) in before.labels.iter() {
        let is_kept = labels.get(key).is_some_and(|patched| patched == value);
        if HOST_LABELS.contains(&key) && !is_kept {
            return Err(invalid(format!("the label {key} is the host's to set")));
        }
    }
    Ok(())
}

/// Parses a JSON Patch, and then checks it with [`check_bounds`].
pub fn bounded_patch(patch: &Json, roots: &[impl AsRef<str>], reach: &str) -> Result<Patch, Violation> {
    let patch = parse_patch(patch)?;
    check_bounds(&patch, roots, reach)?;
    Ok(patch)
}

/// Parses a JSON Patch, and refuses one that has more than `MAX_COPIES` copy operations.
pub fn parse_patch(patch: &Json) -> Result<Patch, Violation> {
    let patch: Patch = patch
        .parse("")
        .map_err(|error| invalid(format!("it is not a JSON Patch: {error}")))?;
    let is_copy = |operation: &&PatchOperation| matches!(operation, PatchOperation::Copy(_));
    if patch.iter().filter(is_copy).count() > MAX_COPIES {
        return Err(invalid(format!("it has more than {MAX_COPIES} copy operations")));
    }
    Ok(patch)
}

/// Checks that a patch changes nothing outside `roots`. `reach` describes those roots for the error's message.
pub fn check_bounds(patch: &Patch, roots: &[impl AsRef<str>], reach: &str) -> Result<(), Violation> {
    match patch.iter().find_map(|operation| path_outside(operation, roots)) {
        Some(path) => Err(invalid(format!("it reaches {path:?}, outside {reach}"))),
        None => Ok(()),
    }
}

/// Returns a path that the operation changes, and that is neither one of `roots` nor below one.
pub fn path_outside<'a>(operation: &'a PatchOperation, roots: &[impl AsRef<str>]) -> Option<&'a str> {
    let is_outside = |path: &str| !roots.iter().any(|root| is_within(path, root.as_ref()));
    let target = operation.path().as_str();
    match operation {
        _ if is_outside(target) => Some(target),
        // A move also removes its source.
        PatchOperation::Move(moved) if is_outside(moved.from.as_str()) => Some(moved.from.as_str()),
        _ => None,
    }
}

fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Makes a violation of the patch as a whole.
fn invalid(message: impl Display) -> Violation {
    Violation::new("", message)
}

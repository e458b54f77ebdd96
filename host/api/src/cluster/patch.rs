//! A guest's changes to the cluster that its job asks for.

use std::sync::Arc;

use json_patch::{Patch, PatchOperation};
use serde_json::Value;

use super::{RayCluster, RayClusterSpec};
use crate::json::{Json, parse_strict, to_value};
use crate::object::StringMap;
use crate::validate::{self, Violation};
use crate::{keys, text};

/// Each `copy` can double the document.
const MAX_COPIES: usize = 4;

/// `desired` after `patch`, if the patch stays within bounds and the result is a valid cluster.
pub fn patched(desired: &Json, patch: &Json) -> Result<RayCluster, Violation> {
    let mut cluster: RayCluster = desired.parse("")?;
    let roots = ["/spec", "/metadata/labels", "/metadata/annotations"];
    let patch = bounded_patch(patch, &roots, "the spec, the labels and the annotations")?;
    if patch.is_empty() {
        return Ok(cluster);
    }
    let mut document = desired.value();
    json_patch::patch(&mut document, &patch).map_err(invalid)?;
    change_to(&mut cluster, document, |spec| parse_strict(spec, "spec").map(Arc::new)).map(|_| cluster)
}

/// Gives `cluster` the spec, the labels and the annotations of `document`. Returns that spec, if the result is valid.
pub fn change_to(
    cluster: &mut RayCluster,
    mut document: Value,
    parse_spec: impl FnOnce(Value) -> Result<Arc<RayClusterSpec>, Violation>,
) -> Result<Arc<RayClusterSpec>, Violation> {
    let metadata = |field: &str| {
        let entries = document["metadata"]
            .get(field)
            .cloned()
            .unwrap_or_else(|| to_value(&StringMap::new()));
        parse_strict::<StringMap>(entries, &format!("metadata.{field}"))
    };
    let (labels, annotations) = (metadata("labels")?, metadata("annotations")?);
    if let Some((key, _)) = labels.iter().find(|(key, value)| !text::is_label(key, value)) {
        return Err(invalid(format!("{key:?} is not a valid label")));
    }
    let is_hosts = |key: &str| [keys::ORIGIN_NAME, keys::ORIGIN_KIND, keys::SUBMISSION_MODE].contains(&key);
    let is_kept = |key: &str, value: &str| labels.get(key).is_some_and(|patched| patched == value);
    if let Some((key, _)) = cluster
        .metadata
        .labels
        .iter()
        .find(|(key, value)| is_hosts(key) && !is_kept(key, value))
    {
        return Err(invalid(format!("the label {key} is the host's to set")));
    }
    if annotations.contains_key(keys::ATTEMPT) {
        return Err(invalid(format!(
            "the annotation {} is the host's to set",
            keys::ATTEMPT
        )));
    }
    (cluster.metadata.labels, cluster.metadata.annotations) = (labels.into(), annotations.into());

    let spec = parse_spec(document["spec"].take())?;
    let violations = validate::cluster(&cluster.metadata, &spec);
    if !violations.is_empty() {
        return Err(invalid(validate::describe(&violations)));
    }
    cluster.spec = Json::of(&spec);
    Ok(spec)
}

/// Parses a JSON Patch that changes nothing outside `roots`, which `reach` puts in words.
pub fn bounded_patch(patch: &Json, roots: &[impl AsRef<str>], reach: &str) -> Result<Patch, Violation> {
    let patch = parse_patch(patch)?;
    check_bounds(&patch, roots, reach).map(|()| patch)
}

pub fn parse_patch(patch: &Json) -> Result<Patch, Violation> {
    let patch: Patch = patch
        .parse("")
        .map_err(|error| invalid(format!("it is not a JSON Patch: {error}")))?;
    if patch
        .iter()
        .filter(|operation| matches!(operation, PatchOperation::Copy(_)))
        .count()
        > MAX_COPIES
    {
        return Err(invalid(format!("it has more than {MAX_COPIES} copy operations")));
    }
    Ok(patch)
}

/// As for [`bounded_patch`].
pub fn check_bounds(patch: &Patch, roots: &[impl AsRef<str>], reach: &str) -> Result<(), Violation> {
    match patch.iter().find_map(|operation| path_outside(operation, roots)) {
        Some(path) => Err(invalid(format!("it reaches {path:?}, outside {reach}"))),
        None => Ok(()),
    }
}

/// A path that the operation changes, and that is neither one of `roots` nor below one.
pub fn path_outside<'a>(operation: &'a PatchOperation, roots: &[impl AsRef<str>]) -> Option<&'a str> {
    let moved_from = if let PatchOperation::Move(moved) = operation {
        Some(moved.from.as_str())
    } else {
        None
    };
    let is_below = |path: &str, root: &str| {
        path.strip_prefix(root)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mut paths = [operation.path().as_str()].into_iter().chain(moved_from);
    paths.find(|path| !roots.iter().any(|root| is_below(path, root.as_ref())))
}

fn invalid(cause: impl std::fmt::Display) -> Violation {
    Violation::new("", cause)
}

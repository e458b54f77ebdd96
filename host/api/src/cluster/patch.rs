//! A guest's changes to the cluster that its job asks for.

use json_patch::{Patch, PatchOperation};

use super::{RayCluster, RayClusterSpec};
use crate::json::{Json, parse_strict, to_value};
use crate::object::StringMap;
use crate::{keys, text, validate};

/// Each `copy` can double the document.
const MAX_COPIES: usize = 4;

/// `desired` after `patch`, if the patch stays within bounds and the result is a valid cluster.
pub fn patched(desired: &Json, patch: &Json) -> Result<RayCluster, String> {
    let mut cluster: RayCluster = desired.parse("").map_err(|error| error.to_string())?;
    let patch: Patch = patch.parse("").map_err(|error| format!("it is not a JSON Patch: {error}"))?;
    if patch.is_empty() {
        return Ok(cluster);
    }
    check_reach(&patch)?;
    let mut document = desired.value();
    json_patch::patch(&mut document, &patch).map_err(|error| error.to_string())?;

    let metadata = |field: &str| -> Result<StringMap, String> {
        let entries = document["metadata"].get(field).cloned().unwrap_or_else(|| to_value(&StringMap::new()));
        parse_strict(entries, &format!("metadata.{field}")).map_err(|error| error.to_string())
    };
    let (labels, annotations) = (metadata("labels")?, metadata("annotations")?);
    if let Some((key, _)) = labels.iter().find(|(key, value)| !text::is_label_key(key) || !text::is_label_value(value))
    {
        return Err(format!("{key:?} is not a valid label"));
    }
    let is_hosts = |key: &str| [keys::ORIGIN_NAME, keys::ORIGIN_KIND, keys::SUBMISSION_MODE].contains(&key);
    let is_kept = |key: &str, value: &str| labels.get(key).is_some_and(|patched| patched == value);
    if let Some((key, _)) = cluster.metadata.labels.iter().find(|(key, value)| is_hosts(key) && !is_kept(key, value)) {
        return Err(format!("the label {key} is the host's to set"));
    }
    if annotations.contains_key(keys::ATTEMPT) {
        return Err(format!("the annotation {} is the host's to set", keys::ATTEMPT));
    }
    (cluster.metadata.labels, cluster.metadata.annotations) = (labels.into(), annotations.into());

    let spec: RayClusterSpec = parse_strict(document["spec"].take(), "spec").map_err(|error| error.to_string())?;
    let violations = validate::cluster(&cluster.metadata, &spec);
    if !violations.is_empty() {
        return Err(validate::describe(&violations));
    }
    Ok(RayCluster { spec: Json::of(&spec), ..cluster })
}

fn check_reach(patch: &Patch) -> Result<(), String> {
    if patch.iter().filter(|operation| matches!(operation, PatchOperation::Copy(_))).count() > MAX_COPIES {
        return Err(format!("it has more than {MAX_COPIES} copy operations"));
    }
    let moved_from = patch.iter().filter_map(|operation| match operation {
        PatchOperation::Move(moved) => Some(moved.from.as_str()),
        _ => None,
    });
    let is_open = |path: &str| {
        ["/spec", "/metadata/labels", "/metadata/annotations"]
            .iter()
            .any(|root| path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    };
    match patch.iter().map(|operation| operation.path().as_str()).chain(moved_from).find(|path| !is_open(path)) {
        Some(path) => Err(format!("it reaches {path:?}, outside the spec, the labels and the annotations")),
        None => Ok(()),
    }
}

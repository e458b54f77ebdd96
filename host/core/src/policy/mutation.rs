//! Applying a policy's patch within its bounds, and checking that the workload is still valid.

use std::sync::Arc;

use json_patch::{Patch, PatchOperation};
use rayprism_api::cluster::{change_to, check_bounds, parse_patch, path_outside};
use rayprism_api::json::parse_strict;
use rayprism_api::policy::Lifecycle;
use rayprism_api::{Json, Meta, RayJobSpec, Violation, keys, validate};
use serde_json::{Map, Value};

use super::edit::{self, Edit};
use super::pods::Summary;
use super::stage::{PATCHED_PARTS, Stage};
use super::workload::{Reach, Template};
use crate::config::Config;

/// Returns the stage that `patch` leads to and the edits that it makes, or `None` if it changes nothing. The error is
/// why the patch is out of bounds, does not apply, or leaves a part invalid.
pub(super) fn apply(before: &Stage, patch: &Json, config: &Config) -> Result<Option<(Stage, Vec<Edit>)>, Violation> {
    let (mut document, edits) = patch_document(before, patch)?;
    if edits.is_empty() {
        return Ok(None);
    }
    let is_edited = |part: &str| edits.iter().any(|edit| edit.field.starts_with(part));
    let mut workload = before.workload.clone();
    let mut summary = before.summary.clone();

    if is_edited("owner") {
        check_lifecycle(&workload.owner.value()["spec"], &document["owner"]["spec"])?;
        workload.owner = Json::of(&document["owner"]);
    }
    if is_edited("request") {
        check_request(&workload.request.unwrap_or_default().value(), &document["request"])?;
        workload.request = Some(Json::of(&document["request"]));
    }
    if is_edited("cluster")
        && let Some(cluster) = &mut workload.cluster
    {
        let spec = change_to(cluster, document["cluster"].take(), |spec| {
            parse_strict(spec, "spec").map(Arc::new)
        })?;
        summary.set_cluster(&cluster.metadata, &spec, config);
    }
    for (index, template) in workload.templates.iter_mut().enumerate() {
        if is_edited(&format!("templates[{index}]")) {
            let edited = Template {
                template: document["templates"][index].take().into(),
                ..template.clone()
            };
            // A mode's template may have fields that we do not know, and those are not the policy's fault.
            let parsed = match edited.parse_strict() {
                Err(_) if template.parse_strict().is_err() => edited.parse()?,
                strictly_parsed => strictly_parsed?,
            };
            summary.set_template(index, &edited, &parsed);
            *template = edited;
        }
    }
    Ok(Some((before.next(workload, summary), edits)))
}

/// Returns what `patch` would change, whether or not the result is valid. A patch that cannot be applied has no edits.
pub(super) fn edits_of(stage: &Stage, patch: &Json) -> Vec<Edit> {
    patch_document(stage, patch).map(|(_, edits)| edits).unwrap_or_default()
}

/// Returns the parts that `patch` names, after it has been applied to them, and its edits.
fn patch_document(stage: &Stage, patch: &Json) -> Result<(Value, Vec<Edit>), Violation> {
    let patch = operations_in_reach(stage, patch)?;
    let mut parts = Map::new();
    for part in PATCHED_PARTS {
        if patch.iter().any(|operation| may_touch(operation, part))
            && let Some(tree) = stage.tree(part)
        {
            parts.insert(part.to_owned(), tree.clone());
        }
    }
    let mut document = Value::Object(parts);
    let edits = edit::apply(&mut document, &patch).map_err(|error| Violation::new("", error))?;
    Ok((document, edits))
}

/// Returns whether the operation may need that part of the subject. A copy or a move is taken to need every part.
fn may_touch(operation: &PatchOperation, part: &str) -> bool {
    let reads_elsewhere = matches!(operation, PatchOperation::Copy(_) | PatchOperation::Move(_));
    reads_elsewhere || operation.path().first().is_some_and(|first| first.encoded() == part)
}

/// Parses the patch, and drops the operations outside this workload's reach, such as those on a cluster that exists
/// already. An operation that no policy may ever make is an error.
fn operations_in_reach(stage: &Stage, patch: &Json) -> Result<Patch, Violation> {
    let mut patch = parse_patch(patch)?;
    if patch.is_empty() {
        return Ok(patch);
    }
    check_bounds(&patch, &roots(&stage.summary, Reach::ALL), "what a policy may change")?;
    let mut reach = stage.workload.reach;
    reach.request &= stage.workload.request.is_some();
    if reach != Reach::ALL {
        let open = roots(&stage.summary, reach);
        patch.0.retain(|operation| path_outside(operation, &open).is_none());
    }
    Ok(patch)
}

/// Returns the JSON Pointers below which a patch of that reach may write.
fn roots(summary: &Summary, reach: Reach) -> Vec<String> {
    let mut roots = Vec::new();
    for pods in summary.pods() {
        if reach.cluster_templates || !pods.is_in_cluster() {
            roots.push(format!("{}/metadata", pods.pointer));
            roots.push(format!("{}/spec", pods.pointer));
        }
    }
    if reach.cluster {
        roots.extend(
            [
                "/cluster/spec",
                "/cluster/metadata/labels",
                "/cluster/metadata/annotations",
            ]
            .map(String::from),
        );
    }
    if reach.lifecycle {
        roots.extend(Lifecycle::FIELDS.map(|field| format!("/owner/spec/{field}")));
    }
    if reach.request {
        roots.push("/request".to_owned());
    }
    roots
}

/// Checks a job's spec after a patch against the host's rules. The job is shown without its cluster, and so breaks some
/// rules from the start. Only a new violation counts.
fn check_lifecycle(before: &Value, after: &Value) -> Result<(), Violation> {
    let violations = |spec: &Value| -> Result<Vec<Violation>, Violation> {
        let spec: RayJobSpec = parse_strict(spec.clone(), "spec")?;
        Ok(validate::job(&Meta::default(), &spec))
    };
    let known = violations(before)?;
    match violations(after)?
        .into_iter()
        .find(|violation| !known.contains(violation))
    {
        Some(new) => Err(new),
        None => Ok(()),
    }
}

/// Checks that a patched request still has an entrypoint, and the same ids and RayJob UID as before.
fn check_request(before: &Value, after: &Value) -> Result<(), Violation> {
    let job_uid = format!("/metadata/{}", keys::RAYJOB_UID.replace('/', "~1"));
    let is_kept = |pointer: &str| after.pointer(pointer) == before.pointer(pointer);
    if after["entrypoint"].is_string() && ["/submission_id", "/job_id", &job_uid].into_iter().all(is_kept) {
        return Ok(());
    }
    Err(Violation::new(
        "request",
        "must keep an entrypoint, and its ids are the host's to set",
    ))
}

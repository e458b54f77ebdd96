//! Applying a policy's patch, within its bounds.

use std::sync::Arc;

use json_patch::{Patch, PatchOperation};
use rayprism_api::cluster::{change_to, check_bounds, parse_patch, path_outside};
use rayprism_api::json::parse_strict;
use rayprism_api::policy::Lifecycle;
use rayprism_api::{Json, Meta, RayClusterSpec, RayJobSpec, Violation, keys, validate};
use serde_json::Value;

use super::edit::{self, Edit};
use super::pods::Summary;
use super::stage::{PATCHED_PARTS, Stage, Unchecked};
use super::{Reach, Template};
use crate::Config;
use crate::recent::Parsed;

// The jobs of one pipeline get the same patches, which lead to the same cluster.
static PATCHES: Parsed<Patch> = Parsed::new();
static CHECKED_SPECS: Parsed<RayClusterSpec> = Parsed::new();

/// The cluster and the templates are then yet to be [`check`]ed. After an error from either, `stage` is of no use.
pub(super) fn apply(stage: &mut Stage, patch: &Json) -> Result<Vec<Edit>, Violation> {
    let edits = patch_trees(stage, patch)?;
    let is_edited = |part: &str| edits.iter().any(|edit| edit.field.starts_with(part));
    if is_edited("owner") {
        let mut owner = stage.take_tree("owner");
        let mut before = std::mem::replace(&mut stage.workload.owner, Json::of(&owner)).value();
        check_lifecycle(before["spec"].take(), owner["spec"].take())?;
    }
    if is_edited("request") {
        let request = stage.take_tree("request");
        let before = stage.workload.request.replace(Json::of(&request));
        check_request(&before.unwrap_or_default().value(), &request)?;
    }
    let templates = (0..stage.workload.templates.len()).filter(|index| is_edited(&format!("templates[{index}]")));
    stage.unchecked.extend(
        templates
            .map(Unchecked::Template)
            .chain(is_edited("cluster").then_some(Unchecked::Cluster)),
    );
    Ok(edits)
}

/// What `patch` would change, whether or not the result is valid.
pub(super) fn edits_of(mut stage: Stage, patch: &Json) -> Vec<Edit> {
    patch_trees(&mut stage, patch).unwrap_or_default()
}

/// It skips the operations that are out of the workload's reach.
fn patch_trees(stage: &mut Stage, patch: &Json) -> Result<Vec<Edit>, Violation> {
    if patch.text() == "[]" {
        return Ok(Vec::new());
    }
    let mut patch = PATCHES.get_or_parse(patch.text(), || parse_patch(patch))?;
    check_bounds(&patch, &roots(&stage.summary, &Reach::ALL), "what a policy may change")?;
    let reach = stage.workload.reach;
    let reach = Reach {
        request: reach.request && stage.workload.request.is_some(),
        ..reach
    };
    if reach != Reach::ALL {
        let open = roots(&stage.summary, &reach);
        let is_open = |operation: &PatchOperation| path_outside(operation, &open).is_none();
        if !patch.iter().all(is_open) {
            Arc::make_mut(&mut patch).0.retain(is_open);
        }
    }
    let is_named = |part: &&str| {
        patch.iter().any(|operation| {
            matches!(operation, PatchOperation::Copy(_) | PatchOperation::Move(_))
                || operation.path().first().is_some_and(|first| first.encoded() == *part)
        })
    };
    let trees = stage.trees_mut(PATCHED_PARTS.into_iter().filter(is_named));
    edit::apply(trees, &patch).map_err(|error| Violation::new("", error))
}

fn roots(summary: &Summary, reach: &Reach) -> Vec<String> {
    let is_open = |role: &str| role == "other" || reach.cluster_templates;
    let templates = summary.pods().filter(|pods| is_open(pods.role));
    let templates = templates.flat_map(|pods| ["metadata", "spec"].map(|part| format!("{}/{part}", pods.pointer)));
    let cluster = ["spec", "metadata/labels", "metadata/annotations"].map(|part| format!("/cluster/{part}"));
    let lifecycle = Lifecycle::FIELDS.map(|field| format!("/owner/spec/{field}"));
    templates
        .chain(cluster.into_iter().filter(|_| reach.cluster))
        .chain(lifecycle.into_iter().filter(|_| reach.lifecycle))
        .chain(reach.request.then(|| "/request".to_owned()))
        .collect()
}

/// Takes what has been edited into the workload and its summary, if it is still valid.
pub(super) fn check(stage: &mut Stage, config: &Config) -> Result<(), Violation> {
    if stage.unchecked.is_empty() {
        return Ok(());
    }
    let mut templates = None;
    for part in std::mem::take(&mut stage.unchecked) {
        if let Unchecked::Template(index) = part {
            let template = templates.get_or_insert_with(|| stage.take_tree("templates"))[index]
                .take()
                .into();
            let before = &mut stage.workload.templates[index];
            let after = Template {
                template,
                ..before.clone()
            };
            // A mode's template may have fields that we do not know, and those are not the policy's fault.
            let parsed = after
                .parse_strict()
                .or_else(|wrong| before.parse_strict().map_or_else(|_| after.parse(), |_| Err(wrong)))?;
            stage.summary.set_template(index, &after, &parsed);
            *before = after;
        } else if let (document, Some(cluster)) = (stage.take_tree("cluster"), &mut stage.workload.cluster) {
            let parse = |spec: Value| CHECKED_SPECS.get_or_parse(Json::of(&spec).text(), || parse_strict(spec, "spec"));
            let spec = change_to(cluster, document, parse)?;
            stage.summary.set_cluster(&cluster.metadata, &spec, config);
        }
    }
    stage.describe();
    Ok(())
}

fn check_lifecycle(before: Value, after: Value) -> Result<(), Violation> {
    let violations = |spec| {
        Ok(validate::job(
            &Meta::default(),
            &parse_strict::<RayJobSpec>(spec, "spec")?,
        ))
    };
    // The owner is shown without its cluster, so some rules were broken before.
    let known: Vec<_> = violations(before)?;
    violations(after)?
        .into_iter()
        .find(|violation| !known.contains(violation))
        .map_or(Ok(()), Err)
}

fn check_request(before: &Value, after: &Value) -> Result<(), Violation> {
    let is_kept = |field: &str| after.pointer(field) == before.pointer(field);
    let uid = format!("/metadata/{}", keys::RAYJOB_UID.replace('/', "~1"));
    match after["entrypoint"].is_string() && ["/submission_id", "/job_id", &uid].into_iter().all(is_kept) {
        true => Ok(()),
        false => Err(Violation::new(
            "request",
            "must keep an entrypoint, and its ids are the host's to set",
        )),
    }
}

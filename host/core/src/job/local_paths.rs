//! Saying early whose disk a path in a job's runtime env is on.
//!
//! `ray job submit` uploads from the machine where it runs, so people expect that of a manifest too. This is only a
//! warning: the path may well be in the job's image, and a mode may rewrite it.

use rayprism_api::guest::{Descriptor, JobIdSource};
use rayprism_api::text::keep_start;
use serde_json::Value;

use super::observe::Observed;
use super::outcome::Outcome;

const FIELDS: [&str; 2] = ["working_dir", "py_modules"];
const REMEDY: &str = "put the code in the image or on a volume, or give the URL of a .zip file";

/// Warns once, as an attempt in that mode is admitted.
pub(super) fn report(seen: &Observed, out: &mut Outcome, mode: &Descriptor) {
    let may_have_paths = FIELDS.iter().any(|field| seen.spec().runtime_env_yaml.contains(field));
    if may_have_paths
        && let Some(request) = &seen.checked.request
        && let Some(warning) = warning(&request.value()["runtime_env"], mode)
    {
        out.actions.warn("LocalPathInRuntimeEnv", warning);
    }
}

fn warning(runtime_env: &Value, mode: &Descriptor) -> Option<String> {
    // Otherwise the user submits the job, or nobody does.
    if mode.job_id != JobIdSource::Host {
        return None;
    }
    let mut local_paths = paths(runtime_env).filter(|(_, path)| !path.is_empty() && !path.contains("://"));
    if mode.submitters.is_empty() {
        let (field, path) = local_paths.next()?;
        return Some(format!(
            "spec.runtimeEnvYAML: {field} has the local path {}, and this mode has no submitter to upload it. Give \
             the URL of a .zip file, or choose a mode that has a submitter.",
            keep_start(path, 200)
        ));
    }
    // Whoever writes an absolute path has the container in mind.
    let (field, path) = local_paths.find(|(_, path)| !path.starts_with('/'))?;
    Some(format!(
        "spec.runtimeEnvYAML: {field} has the path {}, which is read in the submitter's container, and not on the \
         machine that applies this manifest. If it is there, write it as an absolute path. If not, {REMEDY}.",
        keep_start(path, 200)
    ))
}

/// Each path or URL, with the field that has it.
fn paths(runtime_env: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    FIELDS.into_iter().flat_map(move |field| {
        let value = &runtime_env[field];
        let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        entries.iter().filter_map(Value::as_str).map(move |path| (field, path))
    })
}

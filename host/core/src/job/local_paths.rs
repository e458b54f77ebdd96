//! Warning of a local path in a job's runtime env, which is not read where its author may think.
//!
//! `ray job submit` uploads from the machine where it runs, so people expect that of a manifest too. This is only a
//! warning: the path may well be in the job's image, and a mode may rewrite it.

use rayprism_api::guest::{Descriptor, JobIdSource};
use rayprism_api::text::keep_start;
use serde_json::Value;

use super::observe::Observed;
use super::outcome::Outcome;

const FIELDS: [&str; 2] = ["working_dir", "py_modules"];
/// A warning quotes only so much of a path.
const PATH_BYTES: usize = 200;
const REMEDY: &str = "put the code in the image or on a volume, or give the URL of a .zip file";

/// A path that is not a URL, and the field of the runtime env that has it.
struct LocalPath<'a> {
    field: &'static str,
    path: &'a str,
}

/// Warns if the job's runtime env has a local path that `mode` will not read where its author may expect.
pub(super) fn report(seen: &Observed, out: &mut Outcome, mode: &Descriptor) {
    // Searching the text spares most jobs the parsing of their request.
    let may_have_paths = FIELDS.iter().any(|field| seen.spec().runtime_env_yaml.contains(field));
    if may_have_paths
        && let Some(request) = &seen.checked.request
        && let Some(warning) = warning(&request.value()["runtime_env"], mode)
    {
        out.actions.warn("LocalPathInRuntimeEnv", warning);
    }
}

/// Returns the warning for the first doubtful path. That is any local path if the mode has no submitter, and otherwise
/// a relative one.
fn warning(runtime_env: &Value, mode: &Descriptor) -> Option<String> {
    // In any other mode the user submits the job, or nobody does.
    if mode.job_id != JobIdSource::Host {
        return None;
    }
    let mut local_paths = local_paths(runtime_env).into_iter();
    if mode.submitters.is_empty() {
        let LocalPath { field, path } = local_paths.next()?;
        return Some(format!(
            "spec.runtimeEnvYAML: {field} has the local path {}, and this mode has no submitter to upload it. Give \
             the URL of a .zip file, or choose a mode that has a submitter.",
            keep_start(path, PATH_BYTES)
        ));
    }
    // Whoever writes an absolute path has the container in mind.
    let LocalPath { field, path } = local_paths.find(|local| !local.path.starts_with('/'))?;
    Some(format!(
        "spec.runtimeEnvYAML: {field} has the path {}, which is read in the submitter's container, and not on the \
         machine that applies this manifest. If it is there, write it as an absolute path. If not, {REMEDY}.",
        keep_start(path, PATH_BYTES)
    ))
}

fn local_paths(runtime_env: &Value) -> Vec<LocalPath<'_>> {
    let mut found = Vec::new();
    for field in FIELDS {
        let entries = match &runtime_env[field] {
            Value::Array(entries) => entries.as_slice(),
            single => std::slice::from_ref(single),
        };
        for path in entries.iter().filter_map(Value::as_str) {
            if !path.is_empty() && !path.contains("://") {
                found.push(LocalPath { field, path });
            }
        }
    }
    found
}

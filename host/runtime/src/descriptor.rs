//! Checks on what a mode or a policy says of itself.

use rayprism_api::guest::{CAPABILITIES, Fault, ModeExtensions, Submitter};
use rayprism_api::policy::{POLICY_CAPABILITIES, PolicyExtensions};
use rayprism_api::supervision::{Needs, Part};
use rayprism_api::text::{self, keep_start};
use rayprism_api::{Json, Kind};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::LoadError;

const MAX_VERSION_BYTES: usize = 64;
const MAX_KINDS: usize = 64;
const MAX_KIND_BYTES: usize = 320;
const MAX_NEEDS_BYTES: usize = 4 << 10;

pub(crate) fn check_name_and_version(name: &str, version: &str) -> Result<(), LoadError> {
    if name.is_empty() || !text::is_label_value(name) {
        return fail("the guest's name must be 1 to 63 letters, digits, dashes, dots and underscores");
    }
    if version.len() > MAX_VERSION_BYTES || version.contains(char::is_control) {
        return fail("the version must be one line of at most 64 bytes");
    }
    Ok(())
}

pub(crate) fn check_kinds(kinds: &[Kind]) -> Result<(), LoadError> {
    if kinds.len() > MAX_KINDS || kinds.iter().any(|kind| kind.to_string().len() > MAX_KIND_BYTES) {
        return fail("it names too many kinds, or one that is too long");
    }
    Ok(())
}

fn fail(cause: &str) -> Result<(), LoadError> {
    Err(LoadError::Describe(Fault::Refused(cause.to_owned())))
}

/// Reads what a mode declares in its descriptor's extensions.
pub(crate) fn mode_extensions(text: &str) -> Result<(Vec<Submitter>, ModeExtensions), Fault> {
    let extensions = read_extensions(text, &CAPABILITIES)?;
    // A guest that does not say what submits may use either.
    let either = vec![Submitter::Job, Submitter::Sidecar];
    let submitters = serde_json::from_value(extensions["submitters"].clone()).unwrap_or(either);

    let declared: ModeExtensions = parse_declarations(&extensions)?;
    check_needs(&declared.needs)?;
    if let Some(part) = declared.needs.reads.iter().find(|part| **part != Part::Pods) {
        return Err(Fault::Refused(format!("it reads {part}, which only a supervisor can")));
    }
    Ok((submitters, declared))
}

/// Reads what a policy declares in its descriptor's extensions.
pub(crate) fn policy_extensions(text: &str) -> Result<PolicyExtensions, Fault> {
    let declared: PolicyExtensions = parse_declarations(&read_extensions(text, &POLICY_CAPABILITIES)?)?;
    check_needs(&declared.needs)?;
    Ok(declared)
}

fn parse_declarations<T: DeserializeOwned + Default>(extensions: &Value) -> Result<T, Fault> {
    if !extensions.is_object() {
        return Ok(T::default());
    }
    Json::of(extensions)
        .parse("extensions")
        .map_err(|violation| Fault::Refused(keep_start(&violation.to_string(), 500)))
}

/// These lists are kept for as long as the guest is loaded, and are quoted in its status.
fn check_needs(needs: &Needs) -> Result<(), Fault> {
    if Json::of(needs).text().len() > MAX_NEEDS_BYTES {
        return Err(Fault::Refused("it declares too many kinds or endpoints".to_owned()));
    }
    Ok(())
}

/// Parses a descriptor's extensions. It fails if they require a capability that is not among those `offered`. Text that
/// is not JSON counts as no extensions.
fn read_extensions(text: &str, offered: &[&str]) -> Result<Value, Fault> {
    let extensions: Value = serde_json::from_str(text).unwrap_or_default();
    for required in extensions["requires"].as_array().into_iter().flatten() {
        if !offered.iter().any(|capability| required == capability) {
            let required = keep_start(&required.to_string(), 100);
            let cause = format!("it requires {required}, and so a later Rayprism");
            return Err(Fault::Unavailable(cause));
        }
    }
    Ok(extensions)
}

//! Checks on what a mode or a policy says of itself.

use rayprism_api::Kind;
use rayprism_api::guest::Fault;
use rayprism_api::text::{self, keep_start};
use serde_json::Value;

use crate::error::LoadError;

const MAX_VERSION_BYTES: usize = 64;
const MAX_KINDS: usize = 64;
const MAX_KIND_BYTES: usize = 320;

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

/// Parses a descriptor's extensions. It fails if they require a capability that is not among those `offered`. Text that
/// is not JSON counts as no extensions.
pub(crate) fn read_extensions(text: &str, offered: &[&str]) -> Result<Value, Fault> {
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

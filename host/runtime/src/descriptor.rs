//! What the descriptors of modes and of policies have in common.

use rayprism_api::guest::Fault;
use rayprism_api::text::{self, keep_start};
use serde_json::Value;

use crate::LoadError;

pub(crate) fn refused(cause: &str) -> LoadError {
    LoadError::Describe(Fault::Refused(cause.to_owned()))
}

pub(crate) fn check_identity(name: &str, version: &str) -> Result<(), LoadError> {
    if name.is_empty() || !text::is_label_value(name) {
        Err(refused(
            "the guest's name must be 1 to 63 letters, digits, dashes, dots and underscores",
        ))
    } else if version.len() > 64 || version.contains(char::is_control) {
        Err(refused("the version must be one line of at most 64 bytes"))
    } else {
        Ok(())
    }
}

/// A descriptor's extensions, unless they require a capability that is not among those `offered`.
pub(crate) fn read_extensions(text: &str, offered: &[&str]) -> Result<Value, Fault> {
    let extensions: Value = serde_json::from_str(text).unwrap_or_default();
    let missing = extensions["requires"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| !offered.iter().any(|known| *it == known));
    match missing.map(|missing| keep_start(&missing.to_string(), 100)) {
        Some(missing) => Err(Fault::Unavailable(format!(
            "it requires {missing}, and so a later Rayprism"
        ))),
        None => Ok(extensions),
    }
}

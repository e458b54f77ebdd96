//! The names of artifacts, such as `registry.example.com/modes/staged:1.0`.

use oci_client::Reference;

use super::error::Error;

pub(super) fn parse(text: &str) -> Result<Reference, Error> {
    text.parse().map_err(|error| Error::Reference(text.to_owned(), error))
}

/// Returns the digest or the tag under which the registry has the artifact's manifest.
pub(super) fn version(reference: &Reference) -> &str {
    reference.digest().or(reference.tag()).unwrap_or("latest")
}

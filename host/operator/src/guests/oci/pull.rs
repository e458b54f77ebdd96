//! Pulling a component from a registry.

use std::collections::VecDeque;

use bytes::Bytes;
use oci_client::Reference;
use oci_wasm::WASM_LAYER_MEDIA_TYPE;
use rayprism_api::mode::OciSource;
use rayprism_runtime::LoadError;

use super::error::{Cause, Error, Part};
use super::login::Credentials;
use super::manifest::{Descriptor, Manifest};
use super::repository::{Access, Repository};
use super::{reference, signatures};
use crate::guests::signature::Signature;

/// Older tools push a component as a layer of this type.
const LEGACY_LAYER_MEDIA_TYPE: &str = "application/vnd.wasm.content.layer.v1+wasm";
/// At most this many manifests are read in search of the component, indexes included.
const MAX_MANIFESTS: usize = 16;

/// Returns the component, and its signatures if they are asked for.
pub async fn pull(
    source: &OciSource,
    credentials: Credentials,
    max_bytes: usize,
    with_signatures: bool,
) -> Result<(Bytes, Vec<Signature>), Error> {
    let reference = reference::parse(&source.reference)?;
    let pulling = async {
        let mut repository = Repository::new(&reference, source.insecure, credentials, Access::Pull)?;
        let found = find_component(&mut repository, &reference, source.digest.as_deref()).await?;
        let component = match repository.blob(&found.digest, max_bytes).await {
            // This error names the setting that raises the limit.
            Err(Cause::TooLarge(Part::Blob, _)) => return Err(Cause::Load(LoadError::TooLarge(max_bytes))),
            outcome => outcome?,
        };
        let signatures = if with_signatures {
            signatures::find(&mut repository, &found.manifests).await?
        } else {
            Vec::new()
        };
        Ok((component, signatures))
    };
    pulling.await.map_err(|cause| Error::Pull(reference.to_string(), cause))
}

/// A manifest or a layer, and the way to it.
struct Located {
    /// This is its digest, or a tag if it is the manifest that the reference names by a tag.
    digest: String,
    /// These manifests lead to it, from the one that the reference names.
    manifests: Vec<Bytes>,
}

/// Searches the reference's manifest, and breadth first those that an index lists, for one with a single Wasm layer.
/// Returns that layer, which must have the digest `wanted` if there is one. No layer is downloaded.
async fn find_component(
    repository: &mut Repository,
    reference: &Reference,
    wanted: Option<&str>,
) -> Result<Located, Cause> {
    let mut queue = VecDeque::from([Located {
        digest: reference::version(reference).to_owned(),
        manifests: Vec::new(),
    }]);
    let mut cause = Cause::NotWasm;
    for _ in 0..MAX_MANIFESTS {
        let Some(Located { digest, mut manifests }) = queue.pop_front() else {
            break;
        };
        let text = repository.manifest(&digest).await?;
        let manifest: Manifest =
            serde_json::from_slice(&text).map_err(|error| Cause::Invalid(Part::Manifest, error.to_string()))?;
        manifests.push(text);

        // An index's entries for Wasm are tried first.
        let mut entries = manifest.manifests.unwrap_or_default();
        entries.sort_by_key(Descriptor::is_for_other_platform);
        for entry in entries.into_iter().take(MAX_MANIFESTS) {
            queue.push_back(Located {
                digest: entry.digest,
                manifests: manifests.clone(),
            });
        }

        let Some(digest) = only_wasm_layer(manifest.layers.unwrap_or_default()) else {
            continue;
        };
        match wanted {
            Some(wanted) if digest != wanted => {
                cause = Cause::OtherComponent {
                    found: digest,
                    wanted: wanted.to_owned(),
                };
            }
            _ => return Ok(Located { digest, manifests }),
        }
    }
    Err(cause)
}

/// Returns the digest of the layer that is Wasm, if exactly one is.
fn only_wasm_layer(mut layers: Vec<Descriptor>) -> Option<String> {
    layers.retain(|layer| layer.media_type == WASM_LAYER_MEDIA_TYPE || layer.media_type == LEGACY_LAYER_MEDIA_TYPE);
    match &layers[..] {
        [layer] => Some(layer.digest.clone()),
        _ => None,
    }
}

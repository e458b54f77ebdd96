//! Components in OCI registries, in the layout of the CNCF's Wasm working group.

mod error;
mod login;
mod manifest;
mod pull_secret;
mod repository;
mod signatures;

use std::collections::VecDeque;

use bytes::Bytes;
pub use error::{Cause, Error};
pub use login::{Credentials, DockerConfig, login_server};
use manifest::Manifest;
use oci_client::Reference;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_wasm::{WASM_LAYER_MEDIA_TYPE as LAYER, WASM_MANIFEST_CONFIG_MEDIA_TYPE as CONFIG, WasmConfig};
pub use pull_secret::with_each_login;
use rayprism_api::mode::OciSource;
use rayprism_runtime::{Digest, LoadError};
use repository::Repository;
use serde_json::json;

use super::signature::Signature;

const LEGACY_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";
/// How many are read in search of the component, indexes included.
const MAX_MANIFESTS: usize = 16;

fn parse(reference: &str) -> Result<Reference, Error> {
    reference
        .parse()
        .map_err(|error| Error::Reference(reference.to_owned(), error))
}

/// The component, and its signatures if they are asked for.
pub async fn pull(
    source: &OciSource,
    credentials: Credentials,
    max_bytes: usize,
    with_signatures: bool,
) -> Result<(Bytes, Vec<Signature>), Error> {
    let reference = parse(&source.reference)?;
    let pulling = async {
        let mut repository = Repository::new(&reference, source.insecure, credentials, "pull")?;
        let (digest, manifests) =
            find_component(&mut repository, version(&reference), source.digest.as_deref()).await?;
        let component = repository.blob(&digest, max_bytes).await.map_err(|cause| match cause {
            Cause::TooLarge(repository::BLOB, _) => Cause::Load(LoadError::TooLarge(max_bytes)),
            cause => cause,
        })?;
        Ok((
            component,
            if with_signatures {
                signatures::find(&mut repository, &manifests).await?
            } else {
                Vec::new()
            },
        ))
    };
    pulling.await.map_err(|cause| Error::Pull(reference.to_string(), cause))
}

fn version(reference: &Reference) -> &str {
    reference.digest().or(reference.tag()).unwrap_or("latest")
}

/// The digest of the first component, or of the `wanted` one, and the manifests that lead to it. An index's entries for
/// Wasm are tried first.
async fn find_component(
    repository: &mut Repository,
    version: &str,
    wanted: Option<&str>,
) -> Result<(String, Vec<Bytes>), Cause> {
    let (mut versions, mut failure) = (VecDeque::from([(version.to_owned(), Vec::new())]), Cause::NotWasm);
    for _ in 0..MAX_MANIFESTS {
        let Some((version, mut path)) = versions.pop_front() else {
            break;
        };
        let text = repository.manifest(&version).await?;
        let manifest: Manifest =
            serde_json::from_slice(&text).map_err(|error| Cause::Invalid("manifest", error.to_string()))?;
        path.push(text);
        let mut entries = manifest.manifests.unwrap_or_default();
        entries.sort_by_key(|entry| {
            entry
                .platform
                .as_ref()
                .is_some_and(|it| !it.architecture.starts_with("wasm"))
        });
        versions.extend(
            entries
                .into_iter()
                .take(MAX_MANIFESTS)
                .map(|entry| (entry.digest, path.clone())),
        );

        let mut layers = manifest.layers.unwrap_or_default();
        layers.retain(|layer| [LAYER, LEGACY_LAYER].contains(&&*layer.media_type));
        match (&layers[..], wanted) {
            ([layer], Some(wanted)) if layer.digest != wanted => {
                failure = Cause::OtherComponent {
                    found: layer.digest.clone(),
                    wanted: wanted.to_owned(),
                };
            }
            ([layer], _) => return Ok((layer.digest.clone(), path)),
            _ => {}
        }
    }
    Err(failure)
}

pub async fn push(reference: &str, insecure: bool, credentials: Credentials, component: Bytes) -> Result<(), Error> {
    let reference = parse(reference)?;
    let descriptor = |media_type, blob: &[u8]| json!({"mediaType": media_type, "digest": Digest::of(blob).to_string(), "size": blob.len()});
    let pushing = async {
        let (config, _) = WasmConfig::from_raw_component(component.to_vec(), None).map_err(|_| Cause::NotWasm)?;
        // A fixed time, so that the same component always gets the same manifest.
        let config = Bytes::from(
            json!(WasmConfig {
                created: Default::default(),
                ..config
            })
            .to_string(),
        );
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(CONFIG, &config),
            "layers": [descriptor(LAYER, &component)],
        });
        let mut repository = Repository::new(&reference, insecure, credentials, "pull,push")?;
        repository.put_blob(config).await?;
        repository.put_blob(component).await?;
        repository.put_manifest(version(&reference), manifest.to_string()).await
    };
    pushing.await.map_err(|cause| Error::Push(reference.to_string(), cause))
}

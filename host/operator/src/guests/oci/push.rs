//! Pushing a component to a registry.

use bytes::Bytes;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use oci_wasm::{WASM_LAYER_MEDIA_TYPE, WASM_MANIFEST_CONFIG_MEDIA_TYPE, WasmConfig};
use rayprism_runtime::Digest;
use serde_json::{Value, json};

use super::error::{Cause, Error};
use super::login::Credentials;
use super::reference;
use super::repository::{Access, Repository};

/// Pushes a component as an artifact with one layer. With `insecure`, the registry is reached over plain HTTP.
pub async fn push(reference: &str, insecure: bool, credentials: Credentials, component: Bytes) -> Result<(), Error> {
    let reference = reference::parse(reference)?;
    let pushing = async {
        let config = config_of(&component)?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(WASM_MANIFEST_CONFIG_MEDIA_TYPE, &config),
            "layers": [descriptor(WASM_LAYER_MEDIA_TYPE, &component)],
        });
        let mut repository = Repository::new(&reference, insecure, credentials, Access::Push)?;
        repository.put_blob(config).await?;
        repository.put_blob(component).await?;
        let version = reference::version(&reference);
        repository.put_manifest(version, manifest.to_string()).await
    };
    pushing.await.map_err(|cause| Error::Push(reference.to_string(), cause))
}

/// Returns the blob that describes a component's imports and exports.
fn config_of(component: &[u8]) -> Result<Bytes, Cause> {
    let (mut config, _layer) = WasmConfig::from_raw_component(component.to_vec(), None).map_err(|_| Cause::NotWasm)?;
    // The time is fixed, so that the same component always gets the same manifest.
    config.created = Default::default();
    Ok(json!(config).to_string().into())
}

fn descriptor(media_type: &str, blob: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Digest::of(blob).to_string(), "size": blob.len()})
}

//! Finding the signatures that cosign has pushed for a manifest.

use bytes::Bytes;
use data_encoding::BASE64;
use http::StatusCode;
use k8s_openapi::ByteString;
use rayprism_runtime::Digest;

use super::error::Cause;
use super::manifest::{Descriptor, Manifest};
use super::repository::Repository;
use crate::guests::signature::{MAX_BYTES, Signature};

/// A layer that is a bundle has a media type that starts with this, and holds the whole signature.
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// A layer of this type holds the payload, and has the signature in an annotation.
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// For one manifest, at most this many referrers and this many of their layers are read.
const MAX_READS: usize = 64;

/// Returns the signatures of all `manifests`, which lead from the one that the reference names to the component. None
/// is verified here. Each gets the manifests from the one that it signs onwards, for that check.
pub(super) async fn find(repository: &mut Repository, manifests: &[Bytes]) -> Result<Vec<Signature>, Cause> {
    let mut signatures = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let way_to_component: Vec<_> = manifests[index..]
            .iter()
            .map(|text| ByteString(text.to_vec()))
            .collect();
        let layers = signature_layers(repository, &Digest::of(manifest)).await?;
        for layer in layers.iter().take(MAX_READS) {
            let Some(blob) = unless_absent(repository.blob(&layer.digest, MAX_BYTES).await)? else {
                continue;
            };
            if let Some(mut signature) = parse_layer(layer, blob) {
                signature.manifests.clone_from(&way_to_component);
                signatures.push(signature);
            }
        }
    }
    Ok(signatures)
}

fn parse_layer(layer: &Descriptor, blob: Bytes) -> Option<Signature> {
    match layer.annotations.get(SIGNATURE_ANNOTATION) {
        Some(base64) if layer.media_type == SIMPLE_SIGNING => Some(Signature {
            value: ByteString(BASE64.decode(base64.as_bytes()).ok()?),
            payload: Some(ByteString(blob.into())),
            ..Signature::default()
        }),
        _ => Signature::parse(&blob),
    }
}

/// Returns the layers that sign the manifest of that digest: those under cosign's `.sig` tag, and its referrers'.
async fn signature_layers(repository: &mut Repository, digest: &Digest) -> Result<Vec<Descriptor>, Cause> {
    let tag = format!("sha256-{}", digest.hex());
    let mut index = unless_absent(repository.referrers(&digest.to_string()).await)?;
    if index.is_none() {
        // A registry with no referrers API has their index under a tag. Its `artifactType`s can be wrong.
        index = unless_absent(repository.manifest(&tag).await)?;
    }
    let referrers = parse_or_empty(index).manifests.unwrap_or_default();

    let mut versions = vec![format!("{tag}.sig")];
    versions.extend(referrers.into_iter().take(MAX_READS).map(|referrer| referrer.digest));
    let mut layers = Vec::new();
    for version in versions {
        let manifest = unless_absent(repository.manifest(&version).await)?;
        layers.extend(parse_or_empty(manifest).layers.unwrap_or_default());
    }
    layers.retain(|layer| layer.media_type == SIMPLE_SIGNING || layer.media_type.starts_with(BUNDLE));
    Ok(layers)
}

fn parse_or_empty(manifest: Option<Bytes>) -> Manifest {
    serde_json::from_slice(&manifest.unwrap_or_default()).unwrap_or_default()
}

/// Turns an answer into `None` if it is a 4xx status other than 429, or is too large or invalid. Registries say in
/// several ways that they lack something, and one bad referrer must not hide a good one.
fn unless_absent(answer: Result<Bytes, Cause>) -> Result<Option<Bytes>, Cause> {
    let means_absent = |status: StatusCode| status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
    match answer {
        Ok(content) => Ok(Some(content)),
        Err(Cause::ErrorStatus(status, _)) if means_absent(status) => Ok(None),
        Err(Cause::TooLarge(..) | Cause::Invalid(..)) => Ok(None),
        Err(cause) => Err(cause),
    }
}

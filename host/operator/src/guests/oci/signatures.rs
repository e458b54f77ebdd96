//! Finding the signatures that cosign has pushed for a manifest.

use bytes::Bytes;
use data_encoding::BASE64;
use k8s_openapi::ByteString;
use rayprism_runtime::Digest;

use super::Cause;
use super::manifest::{Descriptor, Manifest};
use super::repository::Repository;
use crate::guests::signature::{MAX_BYTES, Signature};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// Of one manifest's referrers, and of their layers.
const MOST: usize = 64;

/// `manifests` lead from the one that the reference names to the component. A signature of any of them will do.
pub(super) async fn find(repository: &mut Repository, manifests: &[Bytes]) -> Result<Vec<Signature>, Cause> {
    let mut found = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let manifests: Vec<_> = manifests[index..].iter().map(|it| ByteString(it.to_vec())).collect();
        for layer in layers(repository, &Digest::of(manifest)).await?.into_iter().take(MOST) {
            let Some(blob) = unless_absent(repository.blob(&layer.digest, MAX_BYTES).await)? else {
                continue;
            };
            let signature = match layer
                .annotations
                .get(SIGNATURE_ANNOTATION)
                .filter(|_| layer.media_type == SIMPLE_SIGNING)
            {
                Some(value) => BASE64.decode(value.as_bytes()).ok().map(|value| Signature {
                    value: ByteString(value),
                    payload: Some(ByteString(blob.into())),
                    ..Signature::default()
                }),
                None => Signature::parse(&blob),
            };
            found.extend(signature.map(|it| Signature {
                manifests: manifests.clone(),
                ..it
            }));
        }
    }
    Ok(found)
}

/// Those under cosign's `.sig` tag, and the bundles among the manifest's referrers.
async fn layers(repository: &mut Repository, digest: &Digest) -> Result<Vec<Descriptor>, Cause> {
    let tag = format!("sha256-{}", digest.hex());
    let index = match unless_absent(repository.referrers(&digest.to_string()).await)? {
        // A registry with no referrers API has their index under a tag. Its `artifactType`s can be wrong.
        None => unless_absent(repository.manifest(&tag).await)?,
        listed => listed,
    };
    let parse = |bytes: Option<Bytes>| {
        bytes
            .and_then(|it| serde_json::from_slice::<Manifest>(&it).ok())
            .unwrap_or_default()
    };
    let referrers = parse(index)
        .manifests
        .into_iter()
        .flatten()
        .take(MOST)
        .map(|referrer| referrer.digest);
    let mut layers = Vec::new();
    for version in [format!("{tag}.sig")].into_iter().chain(referrers) {
        layers.extend(
            parse(unless_absent(repository.manifest(&version).await)?)
                .layers
                .into_iter()
                .flatten(),
        );
    }
    layers.retain(|layer| layer.media_type == SIMPLE_SIGNING || layer.media_type.starts_with(BUNDLE));
    Ok(layers)
}

/// Registries refuse what they lack in several ways, and one bad referrer must not hide a good one.
fn unless_absent(answer: Result<Bytes, Cause>) -> Result<Option<Bytes>, Cause> {
    match answer {
        Err(Cause::Refused(status, _)) if status.is_client_error() && status != http::StatusCode::TOO_MANY_REQUESTS => {
            Ok(None)
        }
        Err(Cause::TooLarge(..) | Cause::Invalid(..)) => Ok(None),
        answer => answer.map(Some),
    }
}

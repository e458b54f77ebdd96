//! One repository of a registry, over the OCI distribution API.
//!
//! oci-client's own client is not used, since it reads replies of any size.

use bytes::Bytes;
use data_encoding::HEXLOWER;
use http::{Method, header};
use oci_client::Reference;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use rayprism_runtime::Digest;
use reqwest::{RequestBuilder, Response, Url};
use sha2::{Digest as _, Sha512};

use super::error::{Cause, Part};
use super::login::Credentials;
use super::reply;
use super::session::Session;

/// The distribution specification asks clients to support this size.
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];

/// What the login must allow.
pub(super) enum Access {
    Pull,
    Push,
}

pub(super) struct Repository {
    /// This ends in `/v2/NAME`.
    url: Url,
    session: Session,
}

impl Repository {
    /// With `insecure`, the registry is reached over plain HTTP.
    pub fn new(reference: &Reference, insecure: bool, credentials: Credentials, access: Access) -> Result<Self, Cause> {
        let scheme = if insecure { "http" } else { "https" };
        let name = reference.repository();
        let address = format!("{scheme}://{}/v2/{name}", reference.resolve_registry());
        let url = Url::parse(&address).map_err(|error| Cause::Invalid(Part::Address, error.to_string()))?;
        let scope = match access {
            Access::Pull => format!("repository:{name}:pull"),
            Access::Push => format!("repository:{name}:pull,push"),
        };
        let session = Session::new(url.clone(), scope, credentials)?;
        Ok(Self { url, session })
    }

    /// Reads a manifest by its tag or its digest.
    pub async fn manifest(&mut self, version: &str) -> Result<Bytes, Cause> {
        let url = self.url_of(&["manifests", version]);
        let accept = |request: RequestBuilder| request.header(header::ACCEPT, MANIFEST_TYPES.join(", "));
        let response = self.session.send(Method::GET, url, accept).await?;
        let manifest = reply::read(response, Part::Manifest, MAX_MANIFEST_BYTES).await?;
        let is_digest = version.contains(':');
        if is_digest {
            check_digest(&manifest, Part::Manifest, version)?;
        }
        Ok(manifest)
    }

    /// Reads the index of the manifests whose subject has that digest.
    pub async fn referrers(&mut self, digest: &str) -> Result<Bytes, Cause> {
        let response = self.get(&["referrers", digest]).await?;
        reply::read(response, Part::Referrers, MAX_MANIFEST_BYTES).await
    }

    pub async fn blob(&mut self, digest: &str, max_bytes: usize) -> Result<Bytes, Cause> {
        let response = self.get(&["blobs", digest]).await?;
        let blob = reply::read(response, Part::Blob, max_bytes).await?;
        check_digest(&blob, Part::Blob, digest)?;
        Ok(blob)
    }

    /// Starts an upload, and then sends the whole blob in one request, since some registries do not take chunks.
    pub async fn put_blob(&mut self, blob: Bytes) -> Result<(), Cause> {
        let uploads = self.url_of(&["blobs", "uploads", ""]);
        let empty = |request: RequestBuilder| request.header(header::CONTENT_LENGTH, 0);
        let started = self.session.send(Method::POST, uploads, empty).await?;
        let Some(mut url) = location(&started) else {
            return Err(Cause::Invalid(Part::Upload, "it has no location".to_owned()));
        };
        let digest = Digest::of(&blob).to_string();
        url.query_pairs_mut().append_pair("digest", &digest);
        self.put(url, "application/octet-stream", blob).await
    }

    pub async fn put_manifest(&mut self, version: &str, manifest: String) -> Result<(), Cause> {
        let url = self.url_of(&["manifests", version]);
        self.put(url, OCI_IMAGE_MEDIA_TYPE, manifest.into()).await
    }

    async fn get(&mut self, path: &[&str]) -> Result<Response, Cause> {
        let url = self.url_of(path);
        self.session.send(Method::GET, url, |request| request).await
    }

    async fn put(&mut self, url: Url, content_type: &str, body: Bytes) -> Result<(), Cause> {
        let fill = |request: RequestBuilder| request.header(header::CONTENT_TYPE, content_type).body(body.clone());
        self.session.send(Method::PUT, url, fill).await?;
        Ok(())
    }

    /// Returns the URL of a path in the repository. Each segment is escaped.
    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        // An HTTP URL always has segments.
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        url
    }
}

/// Returns the URL in the header `Location`, which may be relative.
fn location(response: &Response) -> Option<Url> {
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

fn check_digest(content: &[u8], part: Part, digest: &str) -> Result<(), Cause> {
    let matches = match digest.strip_prefix("sha512:") {
        Some(hex) => HEXLOWER.encode(&Sha512::digest(content)) == hex,
        None => Digest::of(content).to_string() == digest,
    };
    if !matches {
        return Err(Cause::Invalid(part, format!("it does not have the digest {digest}")));
    }
    Ok(())
}

//! One repository of a registry, over the OCI distribution API. oci-client's own client reads replies of any size.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode, header};
use oci_client::Reference;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use rayprism_api::text::keep_start;
use rayprism_runtime::Digest;
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;
use sha2::{Digest as _, Sha512};

use super::{Cause, Credentials};
use crate::kube::web::{self, ReadError};

/// The size that the distribution specification asks clients to support.
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MAX_TOKEN_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 1 << 20;
/// For each request, and so for a large component on a slow line.
const DEADLINE: Duration = Duration::from_secs(300);
pub(super) const BLOB: &str = "blob";

pub(super) struct Repository {
    client: reqwest::Client,
    /// `/v2/NAME`
    url: Url,
    scope: String,
    credentials: Credentials,
    authorization: Authorization,
}

enum Authorization {
    None,
    Basic,
    Bearer(String),
}

impl From<reqwest::Error> for Cause {
    fn from(error: reqwest::Error) -> Self {
        // A URL that a registry redirects to may be signed.
        Self::Unreachable(web::explain(&error.without_url()))
    }
}

impl Repository {
    pub fn new(reference: &Reference, insecure: bool, credentials: Credentials, actions: &str) -> Result<Self, Cause> {
        let (scheme, name) = (if insecure { "http" } else { "https" }, reference.repository());
        let url = Url::parse(&format!("{scheme}://{}/v2/{name}", reference.resolve_registry()));
        Ok(Self {
            client: web::client().timeout(DEADLINE).build()?,
            url: url.map_err(|error| Cause::Invalid("address", error.to_string()))?,
            scope: format!("repository:{name}:{actions}"),
            credentials,
            authorization: Authorization::None,
        })
    }

    /// By its tag or its digest.
    pub async fn manifest(&mut self, version: &str) -> Result<Bytes, Cause> {
        let types = [
            OCI_IMAGE_MEDIA_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        ];
        let accept = |request: RequestBuilder| request.header(header::ACCEPT, types.join(", "));
        let response = self
            .send(Method::GET, self.below(&["manifests", version]), accept)
            .await?;
        let manifest = read(response, "manifest", MAX_MANIFEST_BYTES).await?;
        if version.contains(':') {
            verified(manifest, "manifest", version)
        } else {
            Ok(manifest)
        }
    }

    /// The index of the manifests whose subject has that digest.
    pub async fn referrers(&mut self, digest: &str) -> Result<Bytes, Cause> {
        let response = self
            .send(Method::GET, self.below(&["referrers", digest]), |request| request)
            .await?;
        read(response, "list of referrers", MAX_MANIFEST_BYTES).await
    }

    pub async fn blob(&mut self, digest: &str, max_bytes: usize) -> Result<Bytes, Cause> {
        let response = self
            .send(Method::GET, self.below(&["blobs", digest]), |request| request)
            .await?;
        verified(read(response, BLOB, max_bytes).await?, BLOB, digest)
    }

    /// In one request, since some registries refuse chunks.
    pub async fn put_blob(&mut self, blob: Bytes) -> Result<(), Cause> {
        let empty = |request: RequestBuilder| request.header(header::CONTENT_LENGTH, 0);
        let upload = self
            .send(Method::POST, self.below(&["blobs", "uploads", ""]), empty)
            .await?;
        let url = upload
            .headers()
            .get(header::LOCATION)
            .and_then(|it| upload.url().join(it.to_str().ok()?).ok());
        let mut url = url.ok_or_else(|| Cause::Invalid("upload", "it has no location".to_owned()))?;
        url.query_pairs_mut()
            .append_pair("digest", &Digest::of(&blob).to_string());
        self.put(url, "application/octet-stream", blob).await
    }

    pub async fn put_manifest(&mut self, version: &str, manifest: String) -> Result<(), Cause> {
        self.put(
            self.below(&["manifests", version]),
            OCI_IMAGE_MEDIA_TYPE,
            manifest.into(),
        )
        .await
    }

    async fn put(&mut self, url: Url, content_type: &str, body: Bytes) -> Result<(), Cause> {
        let fill = |request: RequestBuilder| request.header(header::CONTENT_TYPE, content_type).body(body.clone());
        self.send(Method::PUT, url, fill).await.map(drop)
    }

    fn below(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        _ = url.path_segments_mut().map(|mut path| _ = path.extend(segments));
        url
    }

    /// Logs in if the registry asks. No other host gets the login, or can ask for it.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Cause> {
        let mut response = fill(self.request(&method, &url)).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.url.origin() {
            self.authorization = self.log_in(response.headers()).await?;
            response = fill(self.request(&method, &url)).send().await?;
        }
        successful(response).await
    }

    fn request(&self, method: &Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method.clone(), url.clone());
        match &self.authorization {
            _ if url.origin() != self.url.origin() => request,
            Authorization::None => request,
            Authorization::Basic => self.with_password(request),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.credentials {
            Credentials::Password { user, password } => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    async fn log_in(&self, headers: &http::HeaderMap) -> Result<Authorization, Cause> {
        let values = headers
            .get_all(header::WWW_AUTHENTICATE)
            .iter()
            .filter_map(|value| value.to_str().ok());
        let mut challenges = values.flat_map(|value| http_auth::parse_challenges(value).unwrap_or_default());
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Authorization::Basic);
        };
        let parameter = |name: &str| {
            bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.filter(|realm| ["https", self.url.scheme()].contains(&realm.scheme()));
        let realm = realm.ok_or_else(|| Cause::Invalid("token service", "it has no https URL".to_owned()))?;
        self.token(realm, parameter("service")).await.map(Authorization::Bearer)
    }

    async fn token(&self, mut realm: Url, service: Option<String>) -> Result<String, Cause> {
        let mut fields = vec![("scope", self.scope.as_str())];
        fields.extend(service.as_deref().map(|service| ("service", service)));
        let request = match &self.credentials {
            Credentials::RegistryToken(token) => return Ok(token.clone()),
            Credentials::IdentityToken(token) => {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", token),
                    ("client_id", "rayprism"),
                ]);
                self.client.post(realm).form(&fields)
            }
            Credentials::Anonymous | Credentials::Password { .. } => {
                realm.query_pairs_mut().extend_pairs(fields);
                self.with_password(self.client.get(realm))
            }
        };
        let reply = read(successful(request.send().await?).await?, "token", MAX_TOKEN_BYTES).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let token = ["token", "access_token"]
            .into_iter()
            .find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
        token
            .map(str::to_owned)
            .ok_or_else(|| Cause::Invalid("token", "the reply holds none".to_owned()))
    }
}

async fn successful(response: Response) -> Result<Response, Cause> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read(response, "error", MAX_ERROR_BYTES).await?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = reply["errors"][0]["message"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(&body), Into::into);
    Err(Cause::Refused(status, keep_start(message.trim(), 300)))
}

async fn read(response: Response, what: &'static str, max_bytes: usize) -> Result<Bytes, Cause> {
    web::read(reqwest::Body::from(response), max_bytes)
        .await
        .map_err(|error| match error {
            ReadError::TooLarge(limit) => Cause::TooLarge(what, limit),
            ReadError::Broken(cause) => Cause::Unreachable(cause),
        })
}

fn verified(content: Bytes, what: &'static str, digest: &str) -> Result<Bytes, Cause> {
    let matches = match digest.strip_prefix("sha512:") {
        Some(hex) => data_encoding::HEXLOWER.encode(&Sha512::digest(&content)) == hex,
        None => Digest::of(&content).to_string() == digest,
    };
    if matches {
        Ok(content)
    } else {
        Err(Cause::Invalid(what, format!("it does not have the digest {digest}")))
    }
}

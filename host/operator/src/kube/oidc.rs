//! Logging in with a kubeconfig's `auth-provider: oidc`, as kubectl does.
//!
//! kube's own `oidc` feature cannot take this file's place:
//!
//! - It keeps a new refresh token to itself. Most providers accept each only once, so kubectl would be logged out.
//! - It reaches the provider with no proxy, and trusts no `idp-certificate-authority`.
//! - It needs a `client-secret`, which a public client lacks, and an `id-token` to start from.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use data_encoding::BASE64URL_NOPAD;
use http::HeaderValue;
use jiff::Timestamp;
use reqwest::{Certificate, RequestBuilder, Url};
use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::api::DEADLINE;
use super::web::{self, Unusable, certificate_authorities, segment};

const MAX_REPLY_BYTES: usize = 1 << 20;
/// A token counts as expired this much earlier, to allow for the way to the server and for a clock that is behind.
const EXPIRY_MARGIN_SECONDS: f64 = 10.0;
const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// The `config` of an `auth-provider`, or some of its keys.
type Config = HashMap<String, String>;

/// An OIDC login, which renews itself when it has expired.
pub(super) struct Oidc {
    /// The lock is held during a renewal, so that requests made together spend the refresh token only once.
    config: Mutex<Config>,
    user: UserEntry,
}

impl Oidc {
    pub fn new(config: Config, user: UserEntry) -> Self {
        Self {
            config: Mutex::new(config),
            user,
        }
    }

    /// Returns the `Authorization` header for a request to the API server.
    pub async fn authorization(&self) -> Result<HeaderValue, Unusable> {
        let token = self.id_token().await?;
        let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|error| error.to_string())?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// Returns the `id-token`. One that is missing or about to expire is first renewed, and the new tokens are saved to
    /// the kubeconfig. A failure to save them is only logged.
    async fn id_token(&self) -> Result<String, Unusable> {
        let mut config = self.config.lock().await;
        if !config.get(ID_TOKEN).is_some_and(|token| is_current(token)) {
            let tokens = renew(&config).await?;
            if let Err(error) = self.user.save(&tokens) {
                tracing::warn!(%error, "cannot save the renewed login");
            }
            config.extend(tokens);
        }
        Ok(config.get(ID_TOKEN).cloned().unwrap_or_default())
    }
}

fn is_current(token: &str) -> bool {
    let now = Timestamp::now().as_second() as f64;
    expiry(token).is_some_and(|expiry| expiry > now + EXPIRY_MARGIN_SECONDS)
}

/// Returns a JWT's claim `exp`. It is for the API server to check the signature.
fn expiry(token: &str) -> Option<f64> {
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    let payload = BASE64URL_NOPAD.decode(payload.as_bytes()).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    claims["exp"].as_f64()
}

/// Redeems the refresh token at the provider. Returns the new `id-token`, and the new `refresh-token` if the provider
/// gives one.
async fn renew(config: &Config) -> Result<Config, Unusable> {
    let optional = |key: &str| config.get(key).map(String::as_str).filter(|value| !value.is_empty());
    let required = |key: &str| optional(key).ok_or_else(|| format!("it has no {key}"));
    let refresh_token = required(REFRESH_TOKEN)?;
    let issuer = required("idp-issuer-url")?;
    let grant = RefreshGrant {
        refresh_token,
        client_id: required("client-id")?,
        client_secret: optional("client-secret"),
    };

    let client = provider_client(config)?;
    let endpoint = discover_token_endpoint(&client, issuer).await?;
    let reply = grant.redeem(&client, &endpoint).await?;

    let token = |key: &str| reply[key].as_str().filter(|token| !token.is_empty());
    let id_token = token("id_token").ok_or_else(|| format!("{issuer} gave no id_token"))?;
    let mut tokens = Config::from([(ID_TOKEN.to_owned(), id_token.to_owned())]);
    if let Some(refresh_token) = token("refresh_token") {
        tokens.insert(REFRESH_TOKEN.to_owned(), refresh_token.to_owned());
    }
    Ok(tokens)
}

fn provider_client(config: &Config) -> Result<reqwest::Client, Unusable> {
    let authorities = certificate_authorities(
        config.get("idp-certificate-authority-data").map(String::as_str),
        config.get("idp-certificate-authority").map(String::as_str),
    )?;
    let mut builder = web::client().timeout(DEADLINE);
    if let Some(authorities) = authorities {
        let roots: Result<Vec<_>, _> = authorities.iter().map(|der| Certificate::from_der(der)).collect();
        builder = builder.tls_certs_only(roots.map_err(Unusable::from_error)?);
    }
    builder.build().map_err(Unusable::from_error)
}

async fn discover_token_endpoint(client: &reqwest::Client, issuer: &str) -> Result<Url, Unusable> {
    let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let metadata = fetch_json(client.get(url)).await?;
    let endpoint = metadata["token_endpoint"].as_str().unwrap_or_default();
    Url::parse(endpoint).map_err(|_| format!("{issuer} names no token endpoint").into())
}

/// What the provider wants in exchange for new tokens.
struct RefreshGrant<'a> {
    refresh_token: &'a str,
    client_id: &'a str,
    /// A public client has none.
    client_secret: Option<&'a str>,
}

impl RefreshGrant<'_> {
    /// Posts the grant, and returns the provider's reply. Providers differ in where they want the client's secret, so
    /// it goes in a header first, and after any failure in the form's fields.
    async fn redeem(&self, client: &reqwest::Client, endpoint: &Url) -> Result<Value, Unusable> {
        let post = |fields: &[(&str, &str)]| client.post(endpoint.clone()).form(fields);
        let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", self.refresh_token)];
        if let Some(secret) = self.client_secret {
            let with_header = post(&fields).basic_auth(segment(self.client_id), Some(segment(secret)));
            if let Ok(reply) = fetch_json(with_header).await {
                return Ok(reply);
            }
        }
        fields.push(("client_id", self.client_id));
        if let Some(secret) = self.client_secret {
            fields.push(("client_secret", secret));
        }
        fetch_json(post(&fields)).await
    }
}

/// Sends a request to the provider. A reply that is not JSON counts as `null`.
async fn fetch_json(request: RequestBuilder) -> Result<Value, Unusable> {
    let response = request.send().await.map_err(Unusable::from_error)?;
    let status = response.status();
    let url = response.url().clone();
    let body = web::read(reqwest::Body::from(response), MAX_REPLY_BYTES)
        .await
        .map_err(|error| format!("{url}: {error}"))?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    if status.is_success() {
        return Ok(reply);
    }
    let description = reply["error_description"].as_str();
    let cause = description.or(reply["error"].as_str()).unwrap_or("no reason given");
    Err(format!("{url} answered {status}: {cause:.300}").into())
}

/// Where a renewed login is saved: the entry of that name under `users`, in the first of these files that has it.
pub(super) struct UserEntry {
    pub name: String,
    pub files: Vec<PathBuf>,
}

impl UserEntry {
    /// Sets those keys of the user's `auth-provider`, and rewrites the first file that has it.
    fn save(&self, changes: &Config) -> Result<(), Unusable> {
        for path in &self.files {
            let Some(mut kubeconfig) = read_yaml(path) else {
                continue;
            };
            let Some(config) = self.provider_config_in(&mut kubeconfig) else {
                continue;
            };
            for (key, value) in changes {
                config.insert(key.clone(), value.as_str().into());
            }
            let text = serde_saphyr::to_string(&kubeconfig).map_err(|error| error.to_string())?;
            fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            return Ok(());
        }
        Err(format!("no kubeconfig has the user {:?} any more", self.name).into())
    }

    fn provider_config_in<'a>(&self, kubeconfig: &'a mut Value) -> Option<&'a mut Map<String, Value>> {
        let users = kubeconfig.get_mut("users")?.as_array_mut()?;
        let user = users.iter_mut().find(|user| user["name"] == *self.name)?;
        user.pointer_mut("/user/auth-provider/config")?.as_object_mut()
    }
}

/// Returns the first document of a YAML file.
fn read_yaml(path: &Path) -> Option<Value> {
    let text = fs::read_to_string(path).ok()?;
    let documents = rayprism_api::yaml::documents(&text).ok()?;
    documents.into_iter().next()
}

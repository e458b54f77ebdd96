//! A kubeconfig's `auth-provider: oidc`.
//!
//! kube has one, but it knows no private certificate authority, proxy or public client, and does not save a new
//! refresh token. Most providers take each only once, so kubectl would be logged out.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use reqwest::{RequestBuilder, Url};
use serde_json::Value;
use tokio::sync::Mutex;

use super::web::{Unusable, authorities};
use super::{DEADLINE, segment, web};

const MAX_REPLY_BYTES: usize = 1 << 20;
/// For the request's way to the server, and a clock that is behind.
const MARGIN_SECONDS: f64 = 10.0;

type Config = HashMap<String, String>;

pub(super) struct Oidc {
    config: Mutex<Config>,
    user: User,
}

/// An entry of `users`, in the first of these files that has it.
pub(super) struct User {
    pub name: String,
    pub files: Vec<PathBuf>,
}

impl User {
    /// Changes those keys of the user's `auth-provider`.
    fn save(&self, changes: &HashMap<String, String>) -> Result<(), Unusable> {
        for path in &self.files {
            let parse = |text: String| rayprism_api::yaml::documents(&text).ok()?.into_iter().next();
            let Some(mut file) = fs::read_to_string(path).ok().and_then(parse) else {
                continue;
            };
            let users = file.get_mut("users").and_then(|users| users.as_array_mut());
            let user = users.into_iter().flatten().find(|user| user["name"] == *self.name);
            if let Some(config) = user.and_then(|user| user.pointer_mut("/user/auth-provider/config")?.as_object_mut())
            {
                config.extend(changes.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
                let text = serde_saphyr::to_string(&file).map_err(|error| error.to_string())?;
                return Ok(fs::write(path, text).map_err(|it| format!("cannot write {}: {it}", path.display()))?);
            }
        }
        Err(format!("no kubeconfig has the user {:?} any more", self.name).into())
    }
}

impl Oidc {
    pub fn new(config: Config, user: User) -> Self {
        Self {
            config: Mutex::new(config),
            user,
        }
    }

    pub async fn id_token(&self) -> Result<String, Unusable> {
        let mut config = self.config.lock().await;
        if let Some(token) = config.get("id-token").filter(|token| is_current(token)) {
            return Ok(token.clone());
        }
        let tokens = refresh(&config).await?;
        if let Err(error) = self.user.save(&tokens) {
            tracing::warn!(%error, "cannot save the renewed login");
        }
        config.extend(tokens);
        Ok(config.get("id-token").cloned().unwrap_or_default())
    }
}

fn is_current(token: &str) -> bool {
    let expiry = || {
        let claims = data_encoding::BASE64URL_NOPAD.decode(token.split('.').nth(1)?.trim_end_matches('=').as_bytes());
        serde_json::from_slice::<Value>(&claims.ok()?).ok()?["exp"].as_f64()
    };
    expiry().is_some_and(|expiry| expiry > jiff::Timestamp::now().as_second() as f64 + MARGIN_SECONDS)
}

/// The new `id-token`, and the new `refresh-token` if there is one.
async fn refresh(config: &Config) -> Result<Config, Unusable> {
    let setting = |key: &str| {
        config
            .get(key)
            .filter(|it| !it.is_empty())
            .ok_or_else(|| format!("it has no {key}"))
    };
    let (refresh_token, issuer, id) = (
        setting("refresh-token")?,
        setting("idp-issuer-url")?,
        setting("client-id")?,
    );
    let client = client(config)?;

    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let endpoint = fetch(client.get(discovery)).await?["token_endpoint"]
        .as_str()
        .and_then(|url| Url::parse(url).ok());
    let endpoint = endpoint.ok_or_else(|| format!("{issuer} names no token endpoint"))?;

    // Providers differ in where they want the client's own login: in a header, or among the fields.
    let mut fields = vec![
        ("grant_type", "refresh_token"),
        ("refresh_token", refresh_token),
        ("client_id", id),
    ];
    let post = |fields: &[(&str, &str)]| client.post(endpoint.clone()).form(fields);
    let reply = match setting("client-secret") {
        Ok(secret) => match fetch(post(&fields[..2]).basic_auth(segment(id), Some(segment(secret)))).await {
            Ok(reply) => reply,
            Err(_) => {
                fields.push(("client_secret", secret));
                fetch(post(&fields)).await?
            }
        },
        Err(_) => fetch(post(&fields)).await?,
    };
    let token = |key: &str| {
        Some((
            key.replace('_', "-"),
            reply[key].as_str().filter(|it| !it.is_empty())?.to_owned(),
        ))
    };
    let id_token = token("id_token").ok_or_else(|| format!("{issuer} gave no id_token"))?;
    Ok([id_token].into_iter().chain(token("refresh_token")).collect())
}

fn client(config: &Config) -> Result<reqwest::Client, Unusable> {
    let roots = authorities(
        config.get("idp-certificate-authority-data"),
        config.get("idp-certificate-authority"),
    )?;
    let build = || {
        let client = web::client().timeout(DEADLINE);
        let Some(roots) = roots else { return client.build() };
        let roots: Vec<_> = roots
            .iter()
            .map(|der| reqwest::Certificate::from_der(der))
            .collect::<Result<_, _>>()?;
        client.tls_certs_only(roots).build()
    };
    Ok(build().map_err(|error| web::explain(&error))?)
}

async fn fetch(request: RequestBuilder) -> Result<Value, Unusable> {
    let response = request.send().await.map_err(|error| web::explain(&error))?;
    let (status, url) = (response.status(), response.url().clone());
    let body = web::read(reqwest::Body::from(response), MAX_REPLY_BYTES).await;
    let reply: Value = serde_json::from_slice(&body.map_err(|error| format!("{url}: {error}"))?).unwrap_or_default();
    let cause = reply["error_description"]
        .as_str()
        .or(reply["error"].as_str())
        .unwrap_or("no reason given");
    if status.is_success() {
        Ok(reply)
    } else {
        Err(format!("{url} answered {status}: {cause:.300}").into())
    }
}

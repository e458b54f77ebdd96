//! Google's workload identity federation, whose `external_account` file `object_store` cannot read.
//!
//! In a Pod, that file names a projected service account token, which Google exchanges for an access token.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use rayprism_api::text::keep_start;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::renewal::{Issuer, Renewing};
use super::{explain, variable};
use crate::kube::{Unusable, web};

/// With one of these variables, the application default credentials are not read.
const EXPLICIT_CREDENTIALS: [Key; 3] = [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken];
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) fn builder() -> Result<GoogleCloudStorageBuilder, Unusable> {
    let builder = GoogleCloudStorageBuilder::from_env();
    if EXPLICIT_CREDENTIALS
        .iter()
        .any(|key| builder.get_config_value(key).is_some())
    {
        return Ok(builder);
    }
    // `object_store` reports a file that cannot be read.
    let Some((path, file)) = default_credentials() else {
        return Ok(builder);
    };
    let unsupported = |what: String| {
        Unusable(format!(
            "{} has {what}, which is not supported. Use an external_account whose credential_source is a file, a \
             service account's key or GKE's Workload Identity; or for one command, set \
             GOOGLE_BEARER_TOKEN=$(gcloud auth print-access-token)",
            path.display()
        ))
    };
    match file["type"].as_str() {
        None | Some("service_account" | "authorized_user") => Ok(builder),
        Some("external_account") if file["credential_source"]["file"].is_string() => {
            let account =
                ExternalAccount::deserialize(&file).map_err(|error| format!("{}: {error}", path.display()))?;
            Ok(builder.with_credentials(Renewing::new(account)))
        }
        Some("external_account") => Err(unsupported(
            "an external_account whose credential_source is no file".into(),
        )),
        Some(other) => Err(unsupported(format!(
            "credentials of the type {}",
            keep_start(other, 60)
        ))),
    }
}

fn default_credentials() -> Option<(PathBuf, Value)> {
    let of_gcloud =
        || Some(PathBuf::from(variable("HOME")?).join(".config/gcloud/application_default_credentials.json"));
    let path = variable("GOOGLE_APPLICATION_CREDENTIALS")
        .map(PathBuf::from)
        .or_else(of_gcloud)?;
    let file = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
    Some((path, file))
}

#[derive(Deserialize)]
struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: TokenFile,
    /// Set if the bucket's rights are a Google service account's, and not the federated identity's own.
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
}

#[derive(Deserialize)]
struct TokenFile {
    file: PathBuf,
    #[serde(default)]
    format: TokenFormat,
}

#[derive(Default, Deserialize)]
struct TokenFormat {
    /// Set if the file is JSON, and not the bare token.
    subject_token_field_name: Option<String>,
}

#[derive(Deserialize)]
struct Exchanged {
    access_token: String,
    expires_in: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Impersonated {
    access_token: String,
    expire_time: Timestamp,
}

impl TokenFile {
    /// The kubelet replaces the token, so it is read each time.
    async fn read(&self) -> Result<String, Unusable> {
        let path = self.file.display();
        let text = tokio::fs::read_to_string(&self.file)
            .await
            .map_err(|error| format!("cannot read {path}: {error}"))?;
        let Some(field) = &self.format.subject_token_field_name else {
            return Ok(text.trim().to_owned());
        };
        let document: Value = serde_json::from_str(&text).unwrap_or_default();
        document[field]
            .as_str()
            .map(String::from)
            .ok_or_else(|| format!("{path} has no field {field}").into())
    }
}

#[async_trait]
impl Issuer for ExternalAccount {
    type Credential = GcpCredential;
    const STORE: &'static str = "GCS";

    async fn issue(&self) -> Result<(GcpCredential, Timestamp), Unusable> {
        let client = web::client().build().map_err(explain)?;
        let subject_token = self.credential_source.read().await?;
        let options = self
            .workforce_pool_user_project
            .as_ref()
            .map(|it| json!({"userProject": it}).to_string());
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", self.audience.as_str()),
            ("subject_token_type", self.subject_token_type.as_str()),
            ("subject_token", subject_token.as_str()),
        ];
        form.extend(options.as_deref().map(|options| ("options", options)));
        let exchanged: Exchanged = send(client.post(&self.token_url).form(&form)).await?;

        let Some(url) = &self.service_account_impersonation_url else {
            let expires = Timestamp::now() + SignedDuration::from_secs(exchanged.expires_in.into());
            return Ok((
                GcpCredential {
                    bearer: exchanged.access_token,
                },
                expires,
            ));
        };
        let request = client
            .post(url)
            .bearer_auth(exchanged.access_token)
            .header("content-type", "application/json");
        let impersonated: Impersonated = send(request.body(json!({"scope": [SCOPE]}).to_string())).await?;
        Ok((
            GcpCredential {
                bearer: impersonated.access_token,
            },
            impersonated.expire_time,
        ))
    }
}

async fn send<Token: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<Token, Unusable> {
    let reply = request.send().await.map_err(explain)?;
    let url = reply.url().clone();
    let status = reply.status();
    let body = web::read(reqwest::Body::from(reply), MAX_REPLY_BYTES)
        .await
        .map_err(explain)?;
    if !status.is_success() {
        return Err(format!(
            "{url} answered {status}: {}",
            keep_start(&String::from_utf8_lossy(&body), 300)
        )
        .into());
    }
    // Serde's message could quote the token.
    serde_json::from_slice(&body).map_err(|_| format!("{url} answered with no token").into())
}

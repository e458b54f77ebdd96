//! Google's workload identity federation, whose `external_account` file `object_store` cannot read.
//!
//! In a Pod, that file names a projected service account token, which Google exchanges for an access token.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use http::header;
use jiff::{SignedDuration, Timestamp};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use rayprism_api::text::keep_start;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::environment::variable;
use super::renewal::{Expiring, Issuer, Renewing};
use crate::kube::{Unusable, web};

/// With one of these variables, the application default credentials are not read.
const EXPLICIT_CREDENTIALS: [Key; 3] = [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken];
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Returns a builder with our own credentials for an external account, and with `object_store`'s for any other. Fails
/// if the default credentials are of a kind that neither supports.
pub(super) fn builder() -> Result<GoogleCloudStorageBuilder, Unusable> {
    let builder = GoogleCloudStorageBuilder::from_env();
    let is_set = |key| builder.get_config_value(key).is_some();
    if EXPLICIT_CREDENTIALS.iter().any(is_set) {
        return Ok(builder);
    }
    // It is left to `object_store` to report a file that cannot be read.
    let Some((path, file)) = read_default_credentials() else {
        return Ok(builder);
    };
    match file["type"].as_str() {
        None | Some("service_account" | "authorized_user") => Ok(builder),
        Some("external_account") => {
            if !file["credential_source"]["file"].is_string() {
                return Err(unsupported(
                    &path,
                    "an external_account whose credential_source is no file",
                ));
            }
            let account =
                ExternalAccount::deserialize(&file).map_err(|error| format!("{}: {error}", path.display()))?;
            Ok(builder.with_credentials(Renewing::new(account)))
        }
        Some(other) => {
            let contents = format!("credentials of the type {}", keep_start(other, 60));
            Err(unsupported(&path, &contents))
        }
    }
}

fn unsupported(path: &Path, contents: &str) -> Unusable {
    Unusable(format!(
        "{} has {contents}, which is not supported. Use an external_account whose credential_source is a file, a \
         service account's key or GKE's Workload Identity; or for one command, set \
         GOOGLE_BEARER_TOKEN=$(gcloud auth print-access-token)",
        path.display()
    ))
}

/// Returns the path and the contents of the application default credentials.
fn read_default_credentials() -> Option<(PathBuf, Value)> {
    let path = match variable("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(path) => PathBuf::from(path),
        None => PathBuf::from(variable("HOME")?).join(".config/gcloud/application_default_credentials.json"),
    };
    let bytes = std::fs::read(&path).ok()?;
    let contents = serde_json::from_slice(&bytes).ok()?;
    Some((path, contents))
}

/// A credentials file of the type `external_account`.
#[derive(Deserialize)]
struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: TokenFile,
    /// This is set if the rights to the bucket are a Google service account's, and not the federated identity's own.
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
}

#[async_trait]
impl Issuer for ExternalAccount {
    type Credential = GcpCredential;
    const STORE: &'static str = "GCS";

    async fn issue(&self) -> Result<Expiring<GcpCredential>, Unusable> {
        let client = web::client().build().map_err(Unusable::from_error)?;
        let federated = self.exchange_token(&client).await?;
        match &self.service_account_impersonation_url {
            Some(url) => impersonate(&client, url, &federated.credential).await,
            None => Ok(federated),
        }
    }
}

impl ExternalAccount {
    /// Exchanges the Pod's token for an access token of the federated identity.
    async fn exchange_token(&self, client: &Client) -> Result<Expiring<GcpCredential>, Unusable> {
        #[derive(Deserialize)]
        struct Reply {
            access_token: String,
            expires_in: u32,
        }

        let subject_token = self.credential_source.read().await?;
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", self.audience.as_str()),
            ("subject_token_type", self.subject_token_type.as_str()),
            ("subject_token", subject_token.as_str()),
        ];
        let user_project = self.workforce_pool_user_project.as_ref();
        let options = user_project.map(|project| json!({"userProject": project}).to_string());
        if let Some(options) = &options {
            form.push(("options", options));
        }
        let reply: Reply = request_token(client.post(&self.token_url).form(&form)).await?;
        Ok(Expiring {
            credential: GcpCredential {
                bearer: reply.access_token,
            },
            expires_at: Timestamp::now() + SignedDuration::from_secs(reply.expires_in.into()),
        })
    }
}

/// Gets an access token of the service account at `url`, in the name of the federated identity.
async fn impersonate(
    client: &Client,
    url: &str,
    federated: &GcpCredential,
) -> Result<Expiring<GcpCredential>, Unusable> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Reply {
        access_token: String,
        expire_time: Timestamp,
    }

    let request = client
        .post(url)
        .bearer_auth(&federated.bearer)
        .header(header::CONTENT_TYPE, "application/json")
        .body(json!({"scope": [SCOPE]}).to_string());
    let reply: Reply = request_token(request).await?;
    Ok(Expiring {
        credential: GcpCredential {
            bearer: reply.access_token,
        },
        expires_at: reply.expire_time,
    })
}

async fn request_token<Reply: DeserializeOwned>(request: RequestBuilder) -> Result<Reply, Unusable> {
    let response = request.send().await.map_err(Unusable::from_error)?;
    let url = response.url().clone();
    let status = response.status();
    let body = web::read(reqwest::Body::from(response), MAX_REPLY_BYTES)
        .await
        .map_err(Unusable::from_error)?;
    if !status.is_success() {
        let text = keep_start(&String::from_utf8_lossy(&body), 300);
        return Err(format!("{url} answered {status}: {text}").into());
    }
    // Serde's message could quote the token.
    serde_json::from_slice(&body).map_err(|_| format!("{url} answered with no token").into())
}

/// The file that holds the Pod's own token.
#[derive(Deserialize)]
struct TokenFile {
    file: PathBuf,
    #[serde(default)]
    format: TokenFormat,
}

#[derive(Default, Deserialize)]
struct TokenFormat {
    /// This is set if the file is JSON, and not the bare token.
    subject_token_field_name: Option<String>,
}

impl TokenFile {
    /// Reads the token afresh, since the kubelet replaces it.
    async fn read(&self) -> Result<String, Unusable> {
        let path = self.file.display();
        let text = tokio::fs::read_to_string(&self.file)
            .await
            .map_err(|error| format!("cannot read {path}: {error}"))?;
        let Some(field) = &self.format.subject_token_field_name else {
            return Ok(text.trim().to_owned());
        };
        let document: Value = serde_json::from_str(&text).unwrap_or_default();
        match document[field].as_str() {
            Some(token) => Ok(token.to_owned()),
            None => Err(format!("{path} has no field {field}").into()),
        }
    }
}

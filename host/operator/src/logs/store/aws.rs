//! Credentials for S3 from an AWS profile.
//!
//! Keys are taken from the profile's files. All else is left to AWS's own command, which knows SSO, roles and
//! credential processes.

use std::process::Stdio;

use async_trait::async_trait;
use jiff::Timestamp;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use rayprism_api::text::keep_end;
use serde::Deserialize;
use tokio::process::Command;

use super::aws_profile::{Settings, read_profile};
use super::environment::variable;
use super::renewal::{Expiring, Issuer, Renewing};
use crate::kube::Unusable;

/// With one of these variables, the environment names the credentials, and wins over any profile.
const EXPLICIT_CREDENTIALS: [Key; 5] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
];
/// A profile with one of these settings gets its credentials from elsewhere.
const INDIRECT_SETTINGS: [&str; 5] = [
    "sso_session",
    "sso_start_url",
    "role_arn",
    "credential_process",
    "login_session",
];
/// The settings of a profile that say where the store is, each with the builder's key for it.
const LOCATION_SETTINGS: [(&str, Key); 2] = [("region", Key::Region), ("endpoint_url", Key::Endpoint)];
/// The settings of a profile that hold its keys.
const KEY_SETTINGS: [(&str, Key); 3] = [
    ("aws_access_key_id", Key::AccessKeyId),
    ("aws_secret_access_key", Key::SecretAccessKey),
    ("aws_session_token", Key::Token),
];
const ALTERNATIVE: &str = "or else set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// Returns a builder with the credentials of the environment, or else of a profile, or else of the machine's role. A
/// profile also gives the region and the endpoint. Fails if a variable names a profile that does not exist.
pub(super) fn builder() -> Result<AmazonS3Builder, Unusable> {
    let mut builder = AmazonS3Builder::from_env();
    let is_set = |key| builder.get_config_value(key).is_some();
    if EXPLICIT_CREDENTIALS.iter().any(is_set) {
        return Ok(builder);
    }

    let chosen_profile = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
    let profile = chosen_profile.as_deref().unwrap_or("default");
    let Some(settings) = read_profile(profile) else {
        return match chosen_profile {
            Some(name) => Err(format!("there is no AWS profile {name}; correct AWS_PROFILE, {ALTERNATIVE}").into()),
            None => Ok(builder),
        };
    };

    if INDIRECT_SETTINGS.iter().any(|name| settings.contains_key(*name)) {
        let command = AwsCommand {
            profile: profile.to_owned(),
        };
        builder = builder.with_credentials(Renewing::new(command));
    } else if settings.contains_key("aws_access_key_id") {
        builder = with_settings(builder, &settings, &KEY_SETTINGS);
    } else if chosen_profile.is_none() {
        // The machine's own role is used, and nobody has asked for this profile's region or endpoint.
        return Ok(builder);
    }
    Ok(with_settings(builder, &settings, &LOCATION_SETTINGS))
}

/// Copies the `wanted` settings to the builder, except for those that the environment has set.
fn with_settings(mut builder: AmazonS3Builder, settings: &Settings, wanted: &[(&str, Key)]) -> AmazonS3Builder {
    for &(name, key) in wanted {
        if let Some(value) = settings.get(name)
            && builder.get_config_value(&key).is_none()
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

/// Gets a profile's credentials from `aws configure export-credentials`.
struct AwsCommand {
    profile: String,
}

/// What that command prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Exported {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl AwsCommand {
    async fn run(&self) -> Result<Exported, Unusable> {
        let output = Command::new("aws")
            .args(["configure", "export-credentials", "--format=process"])
            .arg(format!("--profile={}", self.profile))
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .map_err(|error| error.to_string())?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(keep_end(stderr.trim(), 200).into());
        }
        // Serde's message could quote a secret.
        serde_json::from_slice(&output.stdout).map_err(|_| "it printed something else".into())
    }
}

#[async_trait]
impl Issuer for AwsCommand {
    type Credential = AwsCredential;
    const STORE: &'static str = "S3";

    async fn issue(&self) -> Result<Expiring<AwsCredential>, Unusable> {
        let profile = &self.profile;
        let exported = self.run().await.map_err(|cause| {
            format!(
                "cannot get the credentials of the AWS profile {profile} from `aws configure export-credentials`: \
                 {cause}. That needs version 2.9 or later of the AWS CLI, and for SSO `aws sso login`; {ALTERNATIVE}"
            )
        })?;
        let credential = AwsCredential {
            key_id: exported.access_key_id,
            secret_key: exported.secret_access_key,
            token: exported.session_token,
        };
        Ok(Expiring {
            credential,
            expires_at: exported.expiration.unwrap_or(Timestamp::MAX),
        })
    }
}

//! AWS profiles, which `object_store` does not read. Keys are taken from the files, and all else is left to AWS's own
//! command, which knows SSO, roles and credential processes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use async_trait::async_trait;
use jiff::Timestamp;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use rayprism_api::text::keep_end;
use serde::Deserialize;

use super::renewal::{Issuer, Renewing};
use super::variable;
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
const WAY_OUT: &str = "or else set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

pub(super) fn builder() -> Result<AmazonS3Builder, Unusable> {
    let mut builder = AmazonS3Builder::from_env();
    if EXPLICIT_CREDENTIALS
        .iter()
        .any(|key| builder.get_config_value(key).is_some())
    {
        return Ok(builder);
    }
    let chosen = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
    let profile = chosen.as_deref().unwrap_or("default");
    let Some(settings) = read_profile(profile) else {
        return match chosen {
            Some(name) => Err(format!("there is no AWS profile {name}; correct AWS_PROFILE, {WAY_OUT}").into()),
            None => Ok(builder),
        };
    };
    let mut taken = vec![("region", Key::Region), ("endpoint_url", Key::Endpoint)];
    if INDIRECT_SETTINGS.iter().any(|name| settings.contains_key(*name)) {
        builder = builder.with_credentials(Renewing::new(AwsCommand {
            profile: profile.to_owned(),
        }));
    } else if settings.contains_key("aws_access_key_id") {
        taken.push(("aws_access_key_id", Key::AccessKeyId));
        taken.push(("aws_secret_access_key", Key::SecretAccessKey));
        taken.push(("aws_session_token", Key::Token));
    } else if chosen.is_none() {
        // The machine's own role is used, and nobody has asked for this profile.
        return Ok(builder);
    }
    for (name, key) in taken {
        if let Some(value) = settings.get(name).filter(|_| builder.get_config_value(&key).is_none()) {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

/// The profile's settings from both of AWS's files, or `None` if neither has it.
fn read_profile(profile: &str) -> Option<BTreeMap<String, String>> {
    let read = |path_variable: &str, name: &str| {
        let usual_path = || Some(std::env::home_dir()?.join(".aws").join(name));
        std::fs::read_to_string(variable(path_variable).map(PathBuf::from).or_else(usual_path)?).ok()
    };
    let files = [
        read("AWS_CONFIG_FILE", "config"),
        read("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
    ];
    let mut found = None;
    for settings in files.iter().flatten().filter_map(|text| section(text, profile)) {
        found.get_or_insert_with(BTreeMap::new).extend(settings);
    }
    found
}

/// The settings under `[NAME]` or `[profile NAME]`, but for those that are nested in another.
fn section(text: &str, profile: &str) -> Option<BTreeMap<String, String>> {
    let title = |line: &str| {
        let (title, _) = line.trim_start().strip_prefix('[')?.split_once(']')?;
        Some(
            title
                .trim()
                .trim_start_matches("profile ")
                .trim()
                .trim_matches('"')
                .to_owned(),
        )
    };
    let mut lines = text.lines();
    lines.find(|line| title(line).as_deref() == Some(profile))?;

    let mut settings = BTreeMap::new();
    let mut outer_indent = usize::MAX;
    for line in lines.take_while(|line| title(line).is_none()) {
        let setting = line.trim_start();
        let indent = line.len() - setting.len();
        if let Some((name, value)) = setting.split_once('=')
            && !setting.starts_with(['#', ';'])
            && indent <= outer_indent
        {
            outer_indent = indent;
            settings.insert(name.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    Some(settings)
}

struct AwsCommand {
    profile: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Exported {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

#[async_trait]
impl Issuer for AwsCommand {
    type Credential = AwsCredential;
    const STORE: &'static str = "S3";

    async fn issue(&self) -> Result<(AwsCredential, Timestamp), Unusable> {
        let profile = &self.profile;
        let failure = |cause: String| {
            Unusable(format!(
                "cannot get the credentials of the AWS profile {profile} from `aws configure export-credentials`: \
                 {cause}. That needs version 2.9 or later of the AWS CLI, and for SSO `aws sso login`; {WAY_OUT}"
            ))
        };
        let mut command = tokio::process::Command::new("aws");
        command.args([
            "configure",
            "export-credentials",
            "--format=process",
            &format!("--profile={profile}"),
        ]);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| failure(error.to_string()))?;
        if !output.status.success() {
            return Err(failure(keep_end(String::from_utf8_lossy(&output.stderr).trim(), 200)));
        }
        // Serde's message could quote a secret.
        let exported: Exported =
            serde_json::from_slice(&output.stdout).map_err(|_| failure("it printed something else".to_owned()))?;
        let credential = AwsCredential {
            key_id: exported.access_key_id,
            secret_key: exported.secret_access_key,
            token: exported.session_token,
        };
        Ok((credential, exported.expiration.unwrap_or(Timestamp::MAX)))
    }
}

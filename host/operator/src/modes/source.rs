//! Getting a component from where a SubmissionMode says it is.

use std::time::Duration;

use bytes::Bytes;
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::mode::{OciSource, Source};
use rayprism_api::object::Kind;
use rayprism_runtime::{LoadError, builtin};
use tokio::io::AsyncReadExt;

use super::{blob, oci};
use crate::operator::Context;

const DEADLINE: Duration = Duration::from_secs(120);

pub(super) async fn fetch(context: &Context, source: &Source, max_bytes: usize) -> Result<Bytes, String> {
    let fetching = async {
        match source {
            Source { builtin: Some(name), .. } => builtin::component(name).map(Bytes::from_static).ok_or_else(|| {
                format!(
                    "there is no built-in mode {name}; they are {}",
                    builtin::names().collect::<Vec<_>>().join(", ")
                )
            }),
            Source { config_map: Some(source), .. } => {
                let first = Kind::CONFIG_MAP.named(&context.options.own_namespace, &source.name);
                blob::read(&*context.api, &first, source.key.as_deref().unwrap_or(blob::DEFAULT_KEY), max_bytes)
                    .await
                    .map(Bytes::from)
            }
            Source { file: Some(path), .. } => read_file(path, max_bytes).await,
            Source { oci: Some(source), .. } => {
                oci::pull(source, &credentials(context, source).await?, max_bytes).await
            }
            _ => Err("the source is empty".to_owned()),
        }
    };
    tokio::time::timeout(DEADLINE, fetching)
        .await
        .map_err(|_| format!("the source gave no answer in {} s", DEADLINE.as_secs()))?
}

async fn read_file(path: &str, max_bytes: usize) -> Result<Bytes, String> {
    let read = async {
        let mut bytes = Vec::new();
        tokio::fs::File::open(path).await?.take(max_bytes as u64 + 1).read_to_end(&mut bytes).await.map(|_| bytes)
    };
    let bytes = read.await.map_err(|error| format!("cannot read {path}: {error}"))?;
    if bytes.len() > max_bytes { Err(LoadError::TooLarge(max_bytes).to_string()) } else { Ok(bytes.into()) }
}

async fn credentials(context: &Context, source: &OciSource) -> Result<oci::Credentials, String> {
    let Some(name) = &source.pull_secret else { return Ok(oci::Credentials::Anonymous) };
    let secret = context.api.get(&Kind::SECRET.named(&context.options.own_namespace, name)).await;
    let secret =
        secret.map_err(|error| format!("cannot read Secret {name} in {}: {error}", context.options.own_namespace))?;
    let config = secret.parse::<Secret>("").ok().and_then(|secret| secret.data?.remove(".dockerconfigjson"));
    let config = config.ok_or_else(|| format!("Secret {name} has no key .dockerconfigjson"))?;
    oci::credentials(&config.0, &source.reference)
        .ok_or_else(|| format!("Secret {name} has no login for {}", source.reference))
}

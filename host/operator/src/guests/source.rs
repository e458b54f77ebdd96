//! Getting a component from where a SubmissionMode or a RayPolicy says it is.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::Kind;
use rayprism_api::mode::{ConfigMapSource, OciSource, Source};
use rayprism_runtime::{LoadError, Role};
use tokio::io::AsyncReadExt;

use super::blob::FetchError::{self, Unusable};
use super::signature::{self, Signature, TrustedKeys};
use super::{blob, oci};
use crate::kube::{Api, Filter, Scope, WatchEvent};

const DEADLINE: Duration = Duration::from_secs(120);
const FILE_POLL: Duration = Duration::from_secs(1);

pub(crate) struct Sources {
    pub api: Arc<dyn Api>,
    /// The operator's own, which has the ConfigMaps and Secrets that a source names.
    pub namespace: String,
    /// If there are any, only what one of them has signed is loaded.
    pub trusted_keys: Option<TrustedKeys>,
}

/// A component that may be loaded.
#[derive(Clone)]
pub struct Component {
    pub bytes: Bytes,
    /// What a trusted key has signed it with, if that was needed.
    pub signature: Option<Signature>,
}

impl Sources {
    pub(super) async fn fetch(&self, role: Role, source: &Source, max_bytes: usize) -> Result<Component, FetchError> {
        let silent = |_| Unusable(format!("the source gave no answer in {} s", DEADLINE.as_secs()));
        let (bytes, signatures) = tokio::time::timeout(DEADLINE, self.read(role, source, max_bytes))
            .await
            .map_err(silent)??;
        let keys = self.trusted_keys.as_ref().filter(|_| source.builtin.is_none());
        Ok(Component {
            signature: keys.map(|keys| keys.verify(&bytes, signatures)).transpose()?,
            bytes,
        })
    }

    async fn read(&self, role: Role, source: &Source, max_bytes: usize) -> Result<(Bytes, Vec<Signature>), FetchError> {
        let is_signed = self.trusted_keys.is_some();
        match source {
            Source {
                builtin: Some(name), ..
            } => {
                let unknown = || {
                    Unusable(format!(
                        "there is no built-in {role} {name}; they are {}",
                        role.builtin_names().join(", ")
                    ))
                };
                Ok((Bytes::from_static(role.builtin(name).ok_or_else(unknown)?), Vec::new()))
            }
            Source {
                config_map: Some(ConfigMapSource { name, key }),
                ..
            } => {
                let (first, key) = (
                    Kind::CONFIG_MAP.named(&self.namespace, name),
                    key.clone().unwrap_or(role.file_name()),
                );
                let component = blob::read(&*self.api, &first, &key, max_bytes).await?.into();
                Ok((
                    component,
                    if is_signed {
                        blob::signatures(&*self.api, &first, &key).await?
                    } else {
                        Vec::new()
                    },
                ))
            }
            Source { file: Some(path), .. } => {
                Ok((read_file(path, max_bytes).await?, signature::beside(path.as_ref())))
            }
            Source { oci: Some(it), .. } => {
                let logins = self.logins(it).await?;
                Ok(oci::with_each_login(logins, |login| oci::pull(it, login, max_bytes, is_signed)).await?)
            }
            _ => Err(Unusable("the source is empty".to_owned())),
        }
    }

    async fn logins(&self, source: &OciSource) -> Result<Vec<oci::Credentials>, FetchError> {
        let Some(name) = &source.pull_secret else {
            return Ok(Vec::new());
        };
        let target = Kind::SECRET.named(&self.namespace, name);
        let secret = self
            .api
            .get(&target)
            .await
            .map_err(|error| FetchError::Api(target.clone(), error))?;
        let config = secret
            .parse::<Secret>("")
            .ok()
            .and_then(|secret| secret.data?.remove(".dockerconfigjson"));
        let config = config.ok_or_else(|| Unusable(format!("{target} has no key .dockerconfigjson")))?;
        let config = oci::DockerConfig::parse(&config.0).map_err(|error| Unusable(format!("{target}: {error}")))?;
        // A helper that the Secret names is a program, and is never run.
        let logins = config.pull_logins(&source.reference)?;
        if logins.is_empty() {
            return Err(Unusable(format!("{target} has no login for {}", source.reference)));
        }
        Ok(logins)
    }

    /// An item for each change, if the source can change while its spec does not.
    pub fn changes(&self, source: &Source) -> Option<BoxStream<'static, ()>> {
        if let Some(config_map) = &source.config_map {
            let (namespace, filter) = (Some(self.namespace.clone()), Filter::Named(config_map.name.clone()));
            let events = self.api.watch(&Scope {
                kind: Kind::CONFIG_MAP,
                namespace,
                filter,
            });
            return Some(
                events
                    .filter_map(async |it| matches!(it, Ok(WatchEvent::Present(_))).then_some(()))
                    .boxed(),
            );
        }
        let path = source.file.clone()?;
        let stamp = move || {
            std::fs::metadata(&path)
                .ok()
                .map(|file| (file.len(), file.modified().ok()))
        };
        let mut last = stamp();
        let ticks = futures::stream::repeat(FILE_POLL).then(tokio::time::sleep);
        Some(
            ticks
                .filter(move |()| std::future::ready(std::mem::replace(&mut last, stamp()) != last))
                .boxed(),
        )
    }
}

async fn read_file(path: &str, max_bytes: usize) -> Result<Bytes, FetchError> {
    let read = async {
        let mut bytes = Vec::new();
        tokio::fs::File::open(path)
            .await?
            .take(max_bytes as u64 + 1)
            .read_to_end(&mut bytes)
            .await
            .map(|_| bytes)
    };
    let bytes = read
        .await
        .map_err(|error| Unusable(format!("cannot read {path}: {error}")))?;
    if bytes.len() > max_bytes {
        Err(LoadError::TooLarge(max_bytes).into())
    } else {
        Ok(bytes.into())
    }
}

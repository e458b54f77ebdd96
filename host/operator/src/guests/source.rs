//! Getting a component from where a SubmissionMode or a RayPolicy says it is.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::Kind;
use rayprism_api::mode::{ConfigMapSource, OciSource, Source};
use rayprism_runtime::{LoadError, Role};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::error::FetchError::{self, Unusable};
use super::signature::{self, Signature, TrustedKeys};
use super::{blob, oci};
use crate::kube::Api;

const DEADLINE: Duration = Duration::from_secs(120);
const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";

/// What it takes to read any source.
pub(crate) struct Sources {
    pub api: Arc<dyn Api>,
    /// The operator's own namespace, which has the ConfigMaps and Secrets that a source names.
    pub namespace: String,
    /// If there are any keys, only what one of them has signed is loaded.
    pub trusted_keys: Option<TrustedKeys>,
}

/// A component that may be loaded.
#[derive(Clone)]
pub struct Component {
    pub bytes: Bytes,
    /// The signature that a trusted key has made for it, if it needed one.
    pub signature: Option<Signature>,
}

/// A component as its source has it, with the signatures beside it.
struct Unverified {
    bytes: Bytes,
    signatures: Vec<Signature>,
}

impl Sources {
    /// Reads a component within `DEADLINE`. If there are trusted keys, one of them must have signed it, unless it is
    /// built in.
    pub(super) async fn fetch(&self, role: Role, source: &Source, max_bytes: usize) -> Result<Component, FetchError> {
        let Ok(read) = timeout(DEADLINE, self.read(role, source, max_bytes)).await else {
            let seconds = DEADLINE.as_secs();
            return Err(Unusable(format!("the source gave no answer in {seconds} s")));
        };
        let Unverified { bytes, signatures } = read?;
        let signature = match &self.trusted_keys {
            Some(keys) if source.builtin.is_none() => Some(keys.verify(&bytes, signatures)?),
            _ => None,
        };
        Ok(Component { bytes, signature })
    }

    async fn read(&self, role: Role, source: &Source, max_bytes: usize) -> Result<Unverified, FetchError> {
        if let Some(name) = &source.builtin {
            read_builtin(role, name)
        } else if let Some(config_map) = &source.config_map {
            self.read_config_map(role, config_map, max_bytes).await
        } else if let Some(path) = &source.file {
            read_file(path, max_bytes).await
        } else if let Some(artifact) = &source.oci {
            self.pull(artifact, max_bytes).await
        } else {
            Err(Unusable("the source is empty".to_owned()))
        }
    }

    fn needs_signatures(&self) -> bool {
        self.trusted_keys.is_some()
    }

    async fn read_config_map(
        &self,
        role: Role,
        source: &ConfigMapSource,
        max_bytes: usize,
    ) -> Result<Unverified, FetchError> {
        let first = Kind::CONFIG_MAP.named(&self.namespace, &source.name);
        let key = source.key.clone().unwrap_or_else(|| role.file_name());
        let bytes = blob::read(&*self.api, &first, &key, max_bytes).await?.into();
        let signatures = if self.needs_signatures() {
            blob::signatures(&*self.api, &first, &key).await?
        } else {
            Vec::new()
        };
        Ok(Unverified { bytes, signatures })
    }

    async fn pull(&self, source: &OciSource, max_bytes: usize) -> Result<Unverified, FetchError> {
        let logins = match &source.pull_secret {
            Some(secret) => self.read_logins(secret, &source.reference).await?,
            None => Vec::new(),
        };
        let pull = |login| oci::pull(source, login, max_bytes, self.needs_signatures());
        let (bytes, signatures) = oci::with_each_login(logins, pull).await?;
        Ok(Unverified { bytes, signatures })
    }

    /// Reads the pull Secret named `secret`, and returns its logins for `reference` in the order in which to try them.
    /// Fails if it has none.
    async fn read_logins(&self, secret: &str, reference: &str) -> Result<Vec<oci::Credentials>, FetchError> {
        let target = Kind::SECRET.named(&self.namespace, secret);
        let secret = match self.api.get(&target).await {
            Ok(json) => json.parse::<Secret>("").unwrap_or_default(),
            Err(error) => return Err(FetchError::api(target, error)),
        };
        let Some(text) = secret.data.unwrap_or_default().remove(DOCKER_CONFIG_KEY) else {
            return Err(Unusable(format!("{target} has no key {DOCKER_CONFIG_KEY}")));
        };
        let config = oci::DockerConfig::parse(&text.0).map_err(|error| Unusable(format!("{target}: {error}")))?;
        // A credential helper that the Secret names is a program, and is never run.
        let logins = config.pull_logins(reference)?;
        if logins.is_empty() {
            return Err(Unusable(format!("{target} has no login for {reference}")));
        }
        Ok(logins)
    }
}

fn read_builtin(role: Role, name: &str) -> Result<Unverified, FetchError> {
    let Some(component) = role.builtin(name) else {
        let known = role.builtin_names().join(", ");
        let message = format!("there is no built-in {role} {name}; they are {known}");
        return Err(Unusable(message));
    };
    Ok(Unverified {
        bytes: Bytes::from_static(component),
        signatures: Vec::new(),
    })
}

async fn read_file(path: &str, max_bytes: usize) -> Result<Unverified, FetchError> {
    let unreadable = |error| Unusable(format!("cannot read {path}: {error}"));
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    // One byte beyond the limit shows that the file is too large.
    let mut limited = file.take(max_bytes as u64 + 1);
    let mut bytes = Vec::new();
    limited.read_to_end(&mut bytes).await.map_err(unreadable)?;
    if bytes.len() > max_bytes {
        return Err(LoadError::TooLarge(max_bytes).into());
    }
    Ok(Unverified {
        bytes: bytes.into(),
        signatures: signature::beside(path.as_ref()),
    })
}

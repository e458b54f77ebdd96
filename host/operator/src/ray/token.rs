//! Reading a cluster's token.

use k8s_openapi::api::core::v1::Secret;
use rayprism_api::Kind;
use rayprism_core::{Dashboard, TokenSource};

use crate::kube::{Api, Unusable};

/// Returns the token from the first of the dashboard's sources that has one.
pub async fn read_token(api: &dyn Api, dashboard: &Dashboard) -> Result<Option<String>, Unusable> {
    for source in &dashboard.tokens {
        let token = match source {
            TokenSource::Literal(token) => Some(token.clone()),
            TokenSource::Secret { name, key } => {
                let secret = api.find(&Kind::SECRET.named(&dashboard.namespace, name)).await;
                let secret = secret.map_err(|error| format!("cannot read the token from Secret {name}: {error}"))?;
                let value = secret.and_then(|secret| secret.parse::<Secret>("").ok()?.data?.remove(key));
                value.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned())
            }
        };
        if let Some(token) = token {
            return Ok(Some(token.trim().to_owned()));
        }
    }
    Ok(None)
}

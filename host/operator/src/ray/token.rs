//! Reading a cluster's token.

use k8s_openapi::api::core::v1::Secret;
use rayprism_api::{Json, Kind};
use rayprism_core::{Dashboard, TokenSource};

use crate::kube::{Api, Unusable};

/// Returns the token from the first of the dashboard's sources that has one.
pub async fn read_token(api: &dyn Api, dashboard: &Dashboard) -> Result<Option<String>, Unusable> {
    for source in &dashboard.tokens {
        if let Some(token) = read_source(api, &dashboard.namespace, source).await? {
            return Ok(Some(token.trim().to_owned()));
        }
    }
    Ok(None)
}

async fn read_source(api: &dyn Api, namespace: &str, source: &TokenSource) -> Result<Option<String>, Unusable> {
    match source {
        TokenSource::Literal(token) => Ok(Some(token.clone())),
        TokenSource::Secret { name, key } => {
            let secret = api
                .find(&Kind::SECRET.named(namespace, name))
                .await
                .map_err(|error| format!("cannot read the token from Secret {name}: {error}"))?;
            Ok(secret.and_then(|secret| value_in(&secret, key)))
        }
    }
}

fn value_in(secret: &Json, key: &str) -> Option<String> {
    let secret: Secret = secret.parse("").ok()?;
    let value = secret.data?.remove(key)?;
    Some(String::from_utf8_lossy(&value.0).into_owned())
}

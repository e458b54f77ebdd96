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

/// Returns the error for a dashboard that wants a token which none of its sources has.
pub(super) fn missing_token(sources: &[TokenSource]) -> Unusable {
    let mut places = Vec::new();
    for source in sources {
        if let TokenSource::Secret { name, key } = source {
            places.push(format!("Secret {name} with the key {key}"));
        }
    }
    if places.is_empty() {
        return "it wants a token, and the cluster's spec names none".into();
    }
    format!("it wants a token, and there is no {}", places.join(", and no ")).into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_token_is_blamed_on_its_secret_if_the_spec_names_one() {
        let secret = |name: &str| TokenSource::Secret {
            name: name.to_owned(),
            key: "token".to_owned(),
        };
        assert_eq!(
            missing_token(&[]).0,
            "it wants a token, and the cluster's spec names none"
        );
        assert_eq!(
            missing_token(&[secret("a"), secret("b")]).0,
            "it wants a token, and there is no Secret a with the key token, and no Secret b with the key token"
        );
    }
}

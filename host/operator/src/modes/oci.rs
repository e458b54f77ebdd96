//! Components in OCI registries, in the layout of the CNCF's Wasm working group.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use oci_client::Reference;
use oci_client::client::{Client, ClientConfig, ClientProtocol, Config, ImageLayer};
pub use oci_client::secrets::RegistryAuth as Credentials;
use rayprism_api::mode::OciSource;
use rayprism_api::text::keep_start;
use rayprism_runtime::{Digest, LoadError};
use serde::Deserialize;
use serde_json::json;

const LAYER: &str = "application/wasm";
const LEGACY_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";

fn connect(reference: &str, insecure: bool) -> Result<(Client, Reference), String> {
    let parsed = reference.parse().map_err(|error| format!("{reference:?} is not an OCI reference: {error}"))?;
    #[allow(deprecated, reason = "kube's TLS is ring too, and the alternative needs cmake to build")]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    let config = ClientConfig {
        protocol: if insecure { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(60)),
        ..ClientConfig::default()
    };
    Ok((Client::try_from(config).map_err(|error| explain(&error))?, parsed))
}

/// The client's errors keep their cause, such as a refused connection, several levels down.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(error.source(), |cause| cause.source()).last();
    keep_start(&root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}")), 600)
}

pub async fn pull(source: &OciSource, credentials: &Credentials, max_bytes: usize) -> Result<Bytes, String> {
    let (client, reference) = connect(&source.reference, source.insecure)?;
    let failed = |error: &(dyn std::error::Error + 'static)| format!("cannot pull {reference}: {}", explain(error));
    let (manifest, _) = client.pull_image_manifest(&reference, credentials).await.map_err(|error| failed(&error))?;
    let layers: Vec<_> =
        manifest.layers.iter().filter(|layer| [LAYER, LEGACY_LAYER].contains(&&*layer.media_type)).collect();
    let [layer] = layers[..] else {
        return Err(format!("{reference} is not a Wasm artifact: it needs one layer of type {LAYER}"));
    };
    if let Some(wanted) = source.digest.as_ref().filter(|wanted| **wanted != layer.digest) {
        return Err(format!(
            "{reference} holds the component {}, and the spec's digest is {wanted}",
            keep_start(&layer.digest, 80)
        ));
    }
    let (mut chunks, mut component) =
        (client.pull_blob_stream(&reference, layer).await.map_err(|error| failed(&error))?, Vec::new());
    while let Some(chunk) = chunks.try_next().await.map_err(|error| failed(&error))? {
        component.extend(chunk);
        if component.len() > max_bytes {
            return Err(LoadError::TooLarge(max_bytes).to_string());
        }
    }
    match Digest::of(&component).to_string() == layer.digest {
        true => Ok(component.into()),
        false => Err(format!("{reference}: the component does not have the digest that its manifest gives")),
    }
}

pub async fn push(reference: &str, insecure: bool, credentials: &Credentials, component: Bytes) -> Result<(), String> {
    let (client, reference) = connect(reference, insecure)?;
    let config = json!({
        // A fixed time, so that the same component always gets the same manifest.
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(&component).to_string()],
        "component": {
            "imports": ["rayprism:mode/log@1.0.0"],
            "exports": ["describe", "validate", "reconcile"],
            "target": "rayprism:mode/mode@1.0.0",
        },
    });
    let (layers, config) = (
        [ImageLayer::new(component, LAYER.into(), None)],
        Config::new(config.to_string().into_bytes(), CONFIG.into(), None),
    );
    let pushed = client.push(&reference, &layers, config, credentials, None).await;
    pushed.map(drop).map_err(|error| format!("cannot push {reference}: {}", explain(&error)))
}

/// The login for `reference`'s registry in a Docker `config.json`.
pub fn credentials(docker_config: &[u8], reference: &str) -> Option<Credentials> {
    #[derive(Deserialize)]
    struct DockerConfig {
        auths: BTreeMap<String, Login>,
    }
    #[derive(Deserialize)]
    struct Login {
        auth: Option<String>,
        username: Option<String>,
        password: Option<String>,
    }
    let reference: Reference = reference.parse().ok()?;
    let is_registry = |url: &str| {
        let host = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next();
        host == Some(reference.registry()) || host == Some(reference.resolve_registry())
    };
    let (_, login) = serde_json::from_slice::<DockerConfig>(docker_config)
        .ok()?
        .auths
        .into_iter()
        .find(|(url, _)| is_registry(url))?;
    let encoded = || {
        let pair = String::from_utf8(data_encoding::BASE64.decode(login.auth?.as_bytes()).ok()?).ok()?;
        pair.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
    };
    login.username.zip(login.password).or_else(encoded).map(|(user, password)| Credentials::Basic(user, password))
}

//! Checking a component against cosign's signatures, with keys alone: no certificate, no log and no network.

mod schemes;

use data_encoding::BASE64;
use k8s_openapi::ByteString;
use rayprism_runtime::Digest;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::{self, PemObject};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use webpki::RawPublicKeyEntity;

/// What follows a component's own name in that of its detached signature.
pub const SUFFIXES: [&str; 2] = [".sig", ".sigstore.json"];
/// A bundle with a certificate and a log entry has about 10 KiB.
pub const MAX_BYTES: usize = 1 << 19;
/// What `cosign sign` says in a bundle. `cosign attest` uses the same key to say other things, such as "this is unsafe".
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Clone, Debug)]
pub struct TrustedKeys(Vec<SubjectPublicKeyInfoDer<'static>>);

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not PEM: {0}")]
    Pem(#[from] pem::Error),
    #[error("it holds no PUBLIC KEY block; give it cosign.pub, or several of those one after another")]
    Empty,
    #[error("key {0} is damaged")]
    Damaged(usize),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Untrusted {
    #[error("the module is not signed, and the operator has --trusted-keys")]
    Unsigned,
    #[error("no trusted key has signed this module: its signature is another key's, or another module's")]
    OtherKey,
    #[error(
        "no trusted key has signed this module in a way that can be verified: unless it is another key's or another \
         module's, its signature is {0}, which is not supported; sign with a key from `cosign generate-key-pair`"
    )]
    UnsupportedScheme(&'static str),
    #[error("a trusted key has signed something else, and not this module; has its tag been moved?")]
    OtherModule,
}

/// All that is needed to check one signature again. It is saved with a revision: add only optional fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Signature {
    pub(super) value: ByteString,
    /// What is signed, if not the component itself. It names the first of `manifests`.
    pub(super) payload: Option<ByteString>,
    /// Set if the payload is in a DSSE envelope.
    pub(super) payload_type: Option<String>,
    /// Each names the next, and the last the component.
    pub(super) manifests: Vec<ByteString>,
}

impl Signature {
    /// From any file that `cosign sign-blob` writes, a bundle from a registry, or our own form.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim_start_matches('\u{feff}').trim();
        let decode = |text: &str| BASE64.decode(text.as_bytes()).ok().map(ByteString);
        let Ok(bundle) = serde_json::from_str::<Value>(text) else {
            return Some(Self {
                value: decode(text)?,
                ..Self::default()
            });
        };
        let field = |pointer| bundle.pointer(pointer).and_then(Value::as_str);
        match [
            "/messageSignature/signature",
            "/base64Signature",
            "/dsseEnvelope/signatures/0/sig",
        ]
        .into_iter()
        .find_map(field)
        {
            Some(value) => Some(Self {
                value: decode(value)?,
                payload: field("/dsseEnvelope/payload").and_then(decode),
                payload_type: field("/dsseEnvelope/payloadType").map(String::from),
                manifests: Vec::new(),
            }),
            None => serde_json::from_value(bundle)
                .ok()
                .filter(|own: &Self| !own.value.0.is_empty()),
        }
    }

    fn is_by(&self, key: &SubjectPublicKeyInfoDer, component: &[u8]) -> bool {
        let payload = self.payload.as_ref().map_or(component, |payload| &payload.0);
        let envelope = self
            .payload_type
            .as_ref()
            .map(|kind| format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()));
        let message = [envelope.unwrap_or_default().as_bytes(), payload].concat();
        schemes::verifies(key, &message, &self.value.0)
    }

    /// A registry's signature is of a manifest, which names the component by its digest.
    fn covers(&self, component: &[u8]) -> bool {
        let Some(payload) = &self.payload else { return true };
        let json = |bytes: &ByteString| serde_json::from_slice::<Value>(&bytes.0).unwrap_or_default();
        let each = |list: &Value, pointer: &str| -> Vec<String> {
            list.as_array()
                .into_iter()
                .flatten()
                .filter_map(|item| Some(item.pointer(pointer)?.as_str()?.to_owned()))
                .collect()
        };
        let payload = json(payload);
        let mut named = match &self.payload_type {
            None => Vec::from_iter(
                payload["critical"]["image"]["docker-manifest-digest"]
                    .as_str()
                    .map(String::from),
            ),
            Some(_) if payload["predicateType"] != SIGNING_PREDICATE => Vec::new(),
            Some(_) => each(&payload["subject"], "/digest/sha256")
                .iter()
                .map(|hex| format!("sha256:{hex}"))
                .collect(),
        };
        for manifest in &self.manifests {
            if !named.contains(&Digest::of(&manifest.0).to_string()) {
                return false;
            }
            let manifest = json(manifest);
            named = [
                each(&manifest["manifests"], "/digest"),
                each(&manifest["layers"], "/digest"),
            ]
            .concat();
        }
        named.contains(&Digest::of(component).to_string())
    }
}

impl TrustedKeys {
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let keys = SubjectPublicKeyInfoDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
            .collect::<Result<Vec<_>, _>>()?;
        match keys.iter().position(|key| RawPublicKeyEntity::try_from(key).is_err()) {
            Some(index) => Err(KeyError::Damaged(index + 1)),
            None if keys.is_empty() => Err(KeyError::Empty),
            None => Ok(Self(keys)),
        }
    }

    /// The first of `signatures` that one of the keys has made, and for this component.
    pub fn verify(&self, component: &[u8], signatures: Vec<Signature>) -> Result<Signature, Untrusted> {
        let unsupported = |it: &Signature| self.0.iter().find_map(|key| schemes::unsupported(key, &it.value.0));
        let mut failure = match signatures.iter().find_map(unsupported) {
            Some(scheme) => Untrusted::UnsupportedScheme(scheme),
            None if signatures.is_empty() => Untrusted::Unsigned,
            None => Untrusted::OtherKey,
        };
        for signature in signatures
            .into_iter()
            .filter(|it| self.0.iter().any(|key| it.is_by(key, component)))
        {
            if signature.covers(component) {
                return Ok(signature);
            }
            failure = Untrusted::OtherModule;
        }
        Err(failure)
    }
}

/// The detached signatures beside the file at `path`.
pub fn beside(path: &std::path::Path) -> Vec<Signature> {
    use std::io::Read;
    let read = |suffix| {
        let (mut name, mut text) = (path.as_os_str().to_owned(), Vec::new());
        name.push(suffix);
        std::fs::File::open(name)
            .ok()?
            .take(MAX_BYTES as u64)
            .read_to_end(&mut text)
            .ok()?;
        // One that cannot be read is still a signature, and no trusted key's.
        Some(Signature::parse(&text).unwrap_or_default())
    };
    SUFFIXES.into_iter().filter_map(read).collect()
}

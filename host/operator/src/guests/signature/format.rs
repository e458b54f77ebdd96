//! The forms in which cosign writes a signature, and what each of them signs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use data_encoding::BASE64;
use k8s_openapi::ByteString;
use rayprism_runtime::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A detached signature has its component's name, followed by one of these.
pub const SUFFIXES: [&str; 2] = [".sig", ".sigstore.json"];
/// A bundle with a certificate and a log entry has about 10 KiB.
pub const MAX_BYTES: usize = 1 << 19;
/// `cosign sign` says this in a bundle. `cosign attest` says other things with the same key, such as "this is unsafe".
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// Each form of bundle has the signature at one of these JSON Pointers.
const VALUE_POINTERS: [&str; 3] = [
    "/messageSignature/signature",
    "/base64Signature",
    "/dsseEnvelope/signatures/0/sig",
];

/// All that is needed to check one signature again. It is saved with a revision: add only optional fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Signature {
    pub(in crate::guests) value: ByteString,
    /// What is signed, if not the component itself. It names the first of `manifests`.
    pub(in crate::guests) payload: Option<ByteString>,
    /// This is set if the payload is in a DSSE envelope.
    pub(in crate::guests) payload_type: Option<String>,
    /// Each manifest names the next, and the last names the component.
    pub(in crate::guests) manifests: Vec<ByteString>,
}

impl Signature {
    /// Parses any file that `cosign sign-blob` writes, a bundle from a registry, or our own form.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = without_byte_order_mark(str::from_utf8(text).ok()?).trim();
        let Ok(bundle) = serde_json::from_str::<Value>(text) else {
            // The plainest form is the signature alone, in Base64.
            return Some(Self {
                value: decode(text)?,
                ..Self::default()
            });
        };
        let field = |pointer| bundle.pointer(pointer).and_then(Value::as_str);
        if let Some(value) = VALUE_POINTERS.into_iter().find_map(field) {
            return Some(Self {
                value: decode(value)?,
                payload: field("/dsseEnvelope/payload").and_then(decode),
                payload_type: field("/dsseEnvelope/payloadType").map(String::from),
                manifests: Vec::new(),
            });
        }
        let own: Self = serde_json::from_value(bundle).ok()?;
        if own.value.0.is_empty() { None } else { Some(own) }
    }

    /// Parses a signature, or else returns an empty one that no key verifies. So a damaged file is reported as a wrong
    /// signature, and not as a missing one.
    pub(in crate::guests) fn parse_or_invalid(text: &[u8]) -> Self {
        Self::parse(text).unwrap_or_default()
    }

    /// Returns the bytes that the key must have signed.
    pub(super) fn message(&self, component: &[u8]) -> Vec<u8> {
        let payload = self.payload.as_ref().map_or(component, |payload| &payload.0);
        let Some(payload_type) = &self.payload_type else {
            return payload.to_vec();
        };
        let dsse_header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
        [dsse_header.as_bytes(), payload].concat()
    }

    /// Says whether what is signed leads to this component. A registry's signature is of a payload, which names a
    /// manifest by its digest, which in turn names the component or another manifest.
    ///
    /// This checks no key. A signature with no payload is of the component itself, so it always passes here.
    pub(super) fn covers(&self, component: &[u8]) -> bool {
        let Some(payload) = &self.payload else {
            return true;
        };
        let mut named = self.digests_in_payload(&parse_json(payload));
        for manifest in &self.manifests {
            if !named.contains(&Digest::of(&manifest.0).to_string()) {
                return false;
            }
            let manifest = parse_json(manifest);
            named = strings_at(&manifest["manifests"], "/digest");
            named.extend(strings_at(&manifest["layers"], "/digest"));
        }
        named.contains(&Digest::of(component).to_string())
    }

    /// Returns the digests that a payload vouches for.
    fn digests_in_payload(&self, payload: &Value) -> Vec<String> {
        if self.payload_type.is_none() {
            let digest = payload["critical"]["image"]["docker-manifest-digest"].as_str();
            return digest.into_iter().map(String::from).collect();
        }
        if payload["predicateType"] != SIGNING_PREDICATE {
            return Vec::new();
        }
        let subjects = strings_at(&payload["subject"], "/digest/sha256");
        subjects.iter().map(|hex| format!("sha256:{hex}")).collect()
    }
}

/// Returns the detached signatures beside the file at `path`.
pub fn beside(path: &Path) -> Vec<Signature> {
    let mut signatures = Vec::new();
    for suffix in SUFFIXES {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        if let Ok(text) = read_limited(name.as_ref()) {
            signatures.push(Signature::parse_or_invalid(&text));
        }
    }
    signatures
}

fn read_limited(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut text)?;
    Ok(text)
}

/// Some editors and shells on Windows start a file with this mark.
pub(super) fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn decode(base64: &str) -> Option<ByteString> {
    BASE64.decode(base64.as_bytes()).ok().map(ByteString)
}

/// Returns null for anything but JSON.
fn parse_json(text: &ByteString) -> Value {
    serde_json::from_slice(&text.0).unwrap_or_default()
}

/// Returns the string that each item of `list` has at a JSON Pointer.
fn strings_at(list: &Value, pointer: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    let strings = items.filter_map(|item| item.pointer(pointer)?.as_str());
    strings.map(String::from).collect()
}

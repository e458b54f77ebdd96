//! A component in ConfigMaps: gzipped, and split if it is larger than one ConfigMap may be.
//!
//! The first ConfigMap says how many parts there are. Part `n` after it is named `<name>-<n>`. This is stored data.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::{Kind, Object, ObjectRef};
use rayprism_runtime::LoadError;
use serde_json::{Value, json};

use super::error::FetchError::{self, Unusable};
use super::signature::{SUFFIXES, Signature};
use crate::kube::{Api, ApiError};

/// The annotation that has the number of parts.
const PART_COUNT: &str = "rayprism.dev/parts";
/// A ConfigMap holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const GZIP_HEADER: [u8; 2] = [0x1f, 0x8b];

/// Where a ConfigMap goes, and its body.
pub type Part = (ObjectRef, Value);

fn part_location(first: &ObjectRef, index: usize) -> ObjectRef {
    if index == 0 {
        return first.clone();
    }
    first.kind.named(&first.namespace, &format!("{}-{index}", first.name))
}

/// Gzips a component and splits it into ConfigMaps, of which the one at `first` also holds the signature.
///
/// They are returned in the order in which to create them. `first` comes last, so if it exists, all of them do.
pub fn split(first: &ObjectRef, key: &str, component: &[u8], signature: Option<&Signature>) -> Vec<Part> {
    // Writing to memory does not fail.
    let packed = gzip(component).unwrap_or_default();
    let count = packed.len().div_ceil(PART_BYTES).to_string();

    let mut parts = Vec::new();
    for (index, chunk) in packed.chunks(PART_BYTES).enumerate().rev() {
        let target = part_location(first, index);
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": target.name, "namespace": target.namespace, "annotations": {PART_COUNT: count}},
            "immutable": true,
            "binaryData": {key: ByteString(chunk.to_vec())},
        });
        if index == 0
            && let Some(signature) = signature
        {
            let signature_key = format!("{key}{}", SUFFIXES[0]);
            body["data"] = json!({signature_key: json!(signature).to_string()});
        }
        parts.push((target, body));
    }
    parts
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Creates the parts that are missing. Names come from the content, so a part that exists is the right one.
pub async fn write(api: &dyn Api, parts: &[Part]) -> Result<(), ApiError> {
    for (target, body) in parts {
        if let Err(error) = api.create(target, body).await
            && error.code != 409
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Reads the component under `key` from all of its parts, and unzips it if it is gzipped. Fails if it has more than
/// `max_bytes`, before or after that.
pub async fn read(api: &dyn Api, first: &ObjectRef, key: &str, max_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let stored = join_parts(api, first, key, max_bytes).await?;
    if !stored.starts_with(&GZIP_HEADER) {
        return Ok(stored);
    }
    // One byte beyond the limit shows that the component is too large.
    let mut decoder = GzDecoder::new(&stored[..]).take(max_bytes as u64 + 1);
    let mut component = Vec::new();
    if let Err(error) = decoder.read_to_end(&mut component) {
        return Err(Unusable(format!("{first} is not whole: {error}")));
    }
    if component.len() > max_bytes {
        return Err(LoadError::TooLarge(max_bytes).into());
    }
    Ok(component)
}

async fn join_parts(api: &dyn Api, first: &ObjectRef, key: &str, max_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let mut joined = Vec::new();
    for index in 0.. {
        let target = part_location(first, index);
        let json = match api.get(&target).await {
            Ok(json) => json,
            Err(error) => return Err(FetchError::api(target, error)),
        };
        let part: ConfigMap = json.parse("").map_err(|error| Unusable(format!("{target}: {error}")))?;
        // A ConfigMap that was made by hand has no count.
        let count = part_count(&part).unwrap_or(1);
        let Some(ByteString(bytes)) = part.binary_data.unwrap_or_default().remove(key) else {
            return Err(Unusable(format!("{target} has no binaryData under the key {key}")));
        };
        joined.extend(bytes);
        if joined.len() > max_bytes {
            return Err(LoadError::TooLarge(max_bytes).into());
        }
        if index + 1 >= count {
            break;
        }
    }
    Ok(joined)
}

fn part_count(part: &ConfigMap) -> Option<usize> {
    let annotations = part.metadata.annotations.as_ref()?;
    annotations.get(PART_COUNT)?.parse().ok()
}

/// Returns the detached signatures that the first part holds beside `key`.
pub(super) async fn signatures(api: &dyn Api, first: &ObjectRef, key: &str) -> Result<Vec<Signature>, FetchError> {
    let config_map: ConfigMap = match api.find(first).await {
        Ok(Some(json)) => json.parse("").unwrap_or_default(),
        Ok(None) => return Ok(Vec::new()),
        Err(error) => return Err(FetchError::api(first.clone(), error)),
    };
    let is_signature = |name: &str| name.strip_prefix(key).is_some_and(|suffix| SUFFIXES.contains(&suffix));
    let mut signatures = Vec::new();
    for (name, text) in config_map.data.unwrap_or_default() {
        if is_signature(&name) {
            signatures.push(Signature::parse_or_invalid(text.as_bytes()));
        }
    }
    for (name, ByteString(bytes)) in config_map.binary_data.unwrap_or_default() {
        if is_signature(&name) {
            signatures.push(Signature::parse_or_invalid(&bytes));
        }
    }
    Ok(signatures)
}

/// Deletes `first` and then each further part, until one is missing. In that order, a deletion that is cut short does
/// not look like a whole component.
pub(super) async fn delete(api: &dyn Api, first: &ObjectRef) -> Result<(), ApiError> {
    for index in 0.. {
        let target = part_location(first, index);
        let json = match api.find(&target).await? {
            Some(json) => json,
            // An earlier deletion may have got no further than the first part.
            None if index == 0 => continue,
            None => break,
        };
        let part = Object::parse(Kind::CONFIG_MAP, json.text()).map_err(ApiError::no_answer)?;
        api.delete_in_background(&target, &part.metadata.uid).await?;
    }
    Ok(())
}

//! A component in ConfigMaps: gzipped, and split if it is larger than one may be.
//!
//! The first ConfigMap says how many parts there are. Part `n` after it is named `<name>-<n>`. This is stored data.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_runtime::LoadError;
use serde_json::{Value, json};

use crate::api::{Api, ApiError};

pub const DEFAULT_KEY: &str = "mode.wasm";
const PARTS: &str = "rayprism.dev/parts";
/// A ConfigMap holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const GZIP_HEADER: [u8; 2] = [0x1f, 0x8b];

fn part(first: &ObjectRef, index: usize) -> ObjectRef {
    if index == 0 { first.clone() } else { ObjectRef { name: format!("{}-{index}", first.name), ..first.clone() } }
}

/// The parts, in the order in which to create them: the first comes last, so that it proves the rest.
pub fn split(first: &ObjectRef, component: &[u8]) -> Vec<(ObjectRef, Value)> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory does not fail.
    let packed = encoder.write_all(component).and_then(|()| encoder.finish()).unwrap_or_default();
    let count = packed.len().div_ceil(PART_BYTES).to_string();
    let config_map = |(index, chunk): (usize, &[u8])| {
        let target = part(first, index);
        let body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": target.name, "namespace": target.namespace, "annotations": {PARTS: count}},
            "immutable": true,
            "binaryData": {DEFAULT_KEY: ByteString(chunk.to_vec())},
        });
        (target, body)
    };
    packed.chunks(PART_BYTES).enumerate().rev().map(config_map).collect()
}

/// Names come from the content, so a part that exists is the right one.
pub async fn write(api: &dyn Api, parts: &[(ObjectRef, Value)]) -> Result<(), ApiError> {
    for (target, body) in parts {
        match api.create(target, body).await {
            Err(error) if error.code != 409 => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub async fn read(api: &dyn Api, first: &ObjectRef, key: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
    let too_large = || LoadError::TooLarge(max_bytes).to_string();
    let (mut packed, mut count, mut index) = (Vec::new(), 1, 0);
    while index < count {
        let target = part(first, index);
        let json =
            api.get(&target).await.map_err(|error| format!("cannot read {target} in {}: {error}", target.namespace))?;
        let config_map: ConfigMap = json.parse("").map_err(|error| format!("{target}: {error}"))?;
        count = config_map.metadata.annotations.and_then(|all| all.get(PARTS)?.parse().ok()).unwrap_or(1);
        let data = config_map.binary_data.and_then(|mut data| data.remove(key));
        packed.extend(data.ok_or_else(|| format!("{target} has no binaryData under the key {key}"))?.0);
        if packed.len() > max_bytes {
            return Err(too_large());
        }
        index += 1;
    }
    if !packed.starts_with(&GZIP_HEADER) {
        return Ok(packed);
    }
    let mut component = Vec::new();
    let unpacked = GzDecoder::new(&packed[..]).take(max_bytes as u64 + 1).read_to_end(&mut component);
    unpacked.map_err(|error| format!("{first} is not whole: {error}"))?;
    if component.len() > max_bytes { Err(too_large()) } else { Ok(component) }
}

/// The first part goes first, so that a removal that is cut short does not look like a whole component.
pub(super) async fn delete(api: &dyn Api, first: &ObjectRef) -> Result<(), ApiError> {
    for index in 0.. {
        let target = part(first, index);
        let Some(json) = api.find(&target).await? else {
            if index == 0 {
                continue;
            }
            break;
        };
        let uid = rayprism_api::object::Object::parse(Kind::CONFIG_MAP, json.text())
            .map_err(ApiError::no_answer)?
            .metadata
            .uid;
        api.delete(&target, &uid, false).await?;
    }
    Ok(())
}

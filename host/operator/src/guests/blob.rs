//! A component in ConfigMaps: gzipped, and split if it is larger than one may be.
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

use self::FetchError::Unusable;
use super::signature::{SUFFIXES, Signature, Untrusted};
use crate::kube::{Api, ApiError};

const PARTS: &str = "rayprism.dev/parts";
/// A ConfigMap holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const GZIP_HEADER: [u8; 2] = [0x1f, 0x8b];

/// A ConfigMap, and where it goes.
pub type Part = (ObjectRef, Value);

/// Why a component cannot be had from where it is kept.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot read {0} in {namespace}: {1}", namespace = .0.namespace)]
    Api(ObjectRef, ApiError),
    #[error(transparent)]
    Registry(#[from] super::oci::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    #[error("{0}")]
    Unusable(String),
}

impl FetchError {
    /// Says whether the component was read, and a busy machine may be why it did not load.
    pub(crate) fn may_be_overload(&self) -> bool {
        matches!(self, Self::Load(error) if super::loader::may_be_overload(error))
    }
}

fn part(first: &ObjectRef, index: usize) -> ObjectRef {
    if index == 0 {
        first.clone()
    } else {
        ObjectRef {
            name: format!("{}-{index}", first.name),
            ..first.clone()
        }
    }
}

/// The parts, in the order in which to create them: the first comes last, so that it proves the rest.
pub fn split(first: &ObjectRef, key: &str, component: &[u8], signature: Option<&Signature>) -> Vec<Part> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    // Writing to memory does not fail.
    let packed = encoder
        .write_all(component)
        .and_then(|()| encoder.finish())
        .unwrap_or_default();
    let count = packed.len().div_ceil(PART_BYTES).to_string();
    let config_map = |(index, chunk): (usize, &[u8])| {
        let target = part(first, index);
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": target.name, "namespace": target.namespace, "annotations": {PARTS: count}},
            "immutable": true,
            "binaryData": {key: ByteString(chunk.to_vec())},
        });
        if let Some(signature) = signature.filter(|_| index == 0) {
            body["data"] = json!({format!("{key}{}", SUFFIXES[0]): json!(signature).to_string()});
        }
        (target, body)
    };
    packed.chunks(PART_BYTES).enumerate().rev().map(config_map).collect()
}

/// Names come from the content, so a part that exists is the right one.
pub async fn write(api: &dyn Api, parts: &[Part]) -> Result<(), ApiError> {
    for (target, body) in parts {
        match api.create(target, body).await {
            Err(error) if error.code != 409 => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub async fn read(api: &dyn Api, first: &ObjectRef, key: &str, max_bytes: usize) -> Result<Vec<u8>, FetchError> {
    let too_large = || LoadError::TooLarge(max_bytes).into();
    let (mut packed, mut count, mut index) = (Vec::new(), 1, 0);
    while index < count {
        let target = part(first, index);
        let json = api
            .get(&target)
            .await
            .map_err(|error| FetchError::Api(target.clone(), error))?;
        let config_map: ConfigMap = json.parse("").map_err(|error| Unusable(format!("{target}: {error}")))?;
        count = config_map
            .metadata
            .annotations
            .and_then(|all| all.get(PARTS)?.parse().ok())
            .unwrap_or(1);
        let data = config_map.binary_data.and_then(|mut data| data.remove(key));
        packed.extend(
            data.ok_or_else(|| Unusable(format!("{target} has no binaryData under the key {key}")))?
                .0,
        );
        if packed.len() > max_bytes {
            return Err(too_large());
        }
        index += 1;
    }
    if !packed.starts_with(&GZIP_HEADER) {
        return Ok(packed);
    }
    let mut component = Vec::new();
    let unpacked = GzDecoder::new(&packed[..])
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut component);
    unpacked.map_err(|error| Unusable(format!("{first} is not whole: {error}")))?;
    if component.len() > max_bytes {
        Err(too_large())
    } else {
        Ok(component)
    }
}

/// The detached signatures that the first part holds beside `key`.
pub(super) async fn signatures(api: &dyn Api, first: &ObjectRef, key: &str) -> Result<Vec<Signature>, FetchError> {
    let found = api
        .find(first)
        .await
        .map_err(|error| FetchError::Api(first.clone(), error))?;
    let ConfigMap { data, binary_data, .. } = found.and_then(|json| json.parse("").ok()).unwrap_or_default();
    let texts = data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
    let entries = texts.chain(binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0)));
    let is_signature = |name: &str| name.strip_prefix(key).is_some_and(|suffix| SUFFIXES.contains(&suffix));
    Ok(entries
        .filter(|(name, _)| is_signature(name))
        .map(|(_, text)| Signature::parse(&text).unwrap_or_default())
        .collect())
}

/// The first part goes first, so that a removal that is cut short does not look like a whole component.
pub(super) async fn delete(api: &dyn Api, first: &ObjectRef) -> Result<(), ApiError> {
    for index in 0.. {
        let target = part(first, index);
        match api
            .find(&target)
            .await?
            .map(|json| Object::parse(Kind::CONFIG_MAP, json.text()))
        {
            Some(part) => {
                api.delete(&target, &part.map_err(ApiError::no_answer)?.metadata.uid, false)
                    .await?
            }
            None if index == 0 => {}
            None => break,
        }
    }
    Ok(())
}

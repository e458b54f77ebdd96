//! The end of a log, and the ConfigMap that keeps it. The ConfigMap's name, labels and annotations are stored data.

use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::{Kind, Meta, Object, ObjectRef};
use serde_json::{Value, json};

use super::id::LogId;
use super::packing::{self, GZIP_KEY, PLAIN_KEY};
use crate::kube::{Api, Patch, Result};

/// Only this many of a job's attempts keep their ConfigMap. A job that is retried for ever must not fill etcd.
const KEPT_ATTEMPTS: u32 = 10;

/// This label has the job's name. The ConfigMap has none of the labels by which the operator watches, and so caches.
const JOB_LABEL: &str = "rayprism.dev/log-of";
/// This label has the size of the data, and puts the ConfigMap under the budget. The logs of earlier releases lack it.
pub(super) const SIZE_LABEL: &str = "rayprism.dev/log-size";
/// This annotation says whether the plain text begins where the log does.
const HAS_START: &str = "rayprism.dev/has-start";
/// This annotation says whether the compressed text begins where the log does.
const GZIP_HAS_START: &str = "rayprism.dev/gzip-has-start";
const HAS_END: &str = "rayprism.dev/has-end";
const STORE_URL: &str = "rayprism.dev/log-store";

/// As much of a log's end as a ConfigMap takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tail {
    pub bytes: Vec<u8>,
    /// Whether `bytes` begins where the log does.
    pub has_start: bool,
    /// Whether `bytes` ends where the log does. It does not if the driver still ran, or its head was lost.
    pub has_end: bool,
    /// The URL of the operator's store, if it had one.
    pub store: Option<String>,
}

impl Tail {
    pub async fn find(api: &dyn Api, id: &LogId) -> Result<Option<Self>> {
        let config_map = find_config_map(api, id).await?;
        Ok(config_map.and_then(Self::from_config_map))
    }

    /// Saves the tail. It replaces an earlier one that lacks the log's end, and leaves one that has it. If the
    /// ConfigMap is new, that of the attempt `KEPT_ATTEMPTS` earlier is deleted.
    pub(super) async fn save(self, api: &dyn Api, id: &LogId) -> Result<()> {
        let config_map = self.to_config_map(id);
        match api.create(&config_map_of(id), &config_map).await {
            Ok(_) => {
                // If this fails, the old ConfigMap still goes with its job.
                _ = delete_oldest(api, id).await;
                Ok(())
            }
            // A quota that is full forbids the ConfigMap before its name is found to be taken.
            Err(error) if matches!(error.code, 403 | 409) => match find_config_map(api, id).await? {
                Some(earlier) => replace(api, id, &earlier, config_map).await,
                None => Err(error),
            },
            Err(error) => Err(error),
        }
    }

    /// Reads the compressed text if it is intact, and otherwise the plain one. Returns `None` if there is neither.
    fn from_config_map(config_map: ConfigMap) -> Option<Self> {
        let mut data = config_map.binary_data?;
        let annotations = config_map.metadata.annotations.unwrap_or_default();
        let is_true = |key| annotations.get(key).is_some_and(|value| value == "true");
        let tail = |bytes, has_start_key| Self {
            bytes,
            has_start: is_true(has_start_key),
            has_end: is_true(HAS_END),
            store: annotations.get(STORE_URL).cloned(),
        };
        if let Some(unpacked) = packing::unpack(&data) {
            return Some(tail(unpacked, GZIP_HAS_START));
        }
        let plain = data.remove(PLAIN_KEY)?;
        Some(tail(plain.0, HAS_START))
    }

    fn to_config_map(&self, id: &LogId) -> Value {
        let target = config_map_of(id);
        let job = Meta {
            name: id.job.clone(),
            uid: id.uid.clone(),
            ..Meta::default()
        };
        let data = packing::pack(&self.bytes);
        let size: usize = data.values().map(|bytes| bytes.0.len()).sum();
        // Beside a compressed text, the plain one has only the last lines.
        let is_compressed = data.contains_key(GZIP_KEY);
        let mut annotations = json!({
            HAS_START: (self.has_start && !is_compressed).to_string(),
            GZIP_HAS_START: (self.has_start && is_compressed).to_string(),
            HAS_END: self.has_end.to_string(),
        });
        if let Some(url) = &self.store {
            annotations[STORE_URL] = json!(url);
        }
        json!({
            "apiVersion": Kind::CONFIG_MAP.api_version,
            "kind": Kind::CONFIG_MAP.kind,
            "metadata": {
                "name": target.name,
                "namespace": target.namespace,
                "labels": {JOB_LABEL: id.job, SIZE_LABEL: size.to_string()},
                "annotations": annotations,
                "ownerReferences": [job.as_controller(&Kind::RAY_JOB)],
            },
            // `replace` takes an immutable ConfigMap for one that has the log's end.
            "immutable": self.has_end,
            "binaryData": data,
        })
    }
}

/// Names a log's ConfigMap. The end of the UID sets it apart from that of an earlier job of the same name, which may
/// not have gone yet.
fn config_map_of(id: &LogId) -> ObjectRef {
    let suffix_start = id.uid.floor_char_boundary(id.uid.len().saturating_sub(5));
    let name = format!("{}-log-{}-{}", id.job, id.attempt, &id.uid[suffix_start..]);
    Kind::CONFIG_MAP.named(&id.namespace, &name)
}

/// Returns the log's ConfigMap. One of that name that the job does not own counts as none.
async fn find_config_map(api: &dyn Api, id: &LogId) -> Result<Option<ConfigMap>> {
    let Some(json) = api.find(&config_map_of(id)).await? else {
        return Ok(None);
    };
    let Ok(config_map) = json.parse::<ConfigMap>("") else {
        return Ok(None);
    };
    let owners = config_map.metadata.owner_references.as_deref().unwrap_or_default();
    if owners.iter().any(|owner| owner.uid == id.uid) {
        Ok(Some(config_map))
    } else {
        Ok(None)
    }
}

/// Gives the `earlier` ConfigMap the contents of a new one, unless it has the log's end and is therefore final.
async fn replace(api: &dyn Api, id: &LogId, earlier: &ConfigMap, mut new: Value) -> Result<()> {
    if earlier.immutable == Some(true) {
        return Ok(());
    }
    new["metadata"]["resourceVersion"] = json!(earlier.metadata.resource_version);
    // A merge patch removes only the keys that it sets to null.
    if new["binaryData"].get(GZIP_KEY).is_none() {
        new["binaryData"][GZIP_KEY] = Value::Null;
    }
    api.patch(&config_map_of(id), Patch::Merge, &new).await?;
    Ok(())
}

/// Deletes the ConfigMap of the attempt that `newest` has pushed out of the last [`KEPT_ATTEMPTS`].
async fn delete_oldest(api: &dyn Api, newest: &LogId) -> Result<()> {
    if newest.attempt <= KEPT_ATTEMPTS {
        return Ok(());
    }
    let oldest = LogId {
        attempt: newest.attempt - KEPT_ATTEMPTS,
        ..newest.clone()
    };
    let target = config_map_of(&oldest);
    let json = api.get(&target).await?;
    let Ok(Object { metadata, .. }) = Object::parse(Kind::CONFIG_MAP, json.text()) else {
        return Ok(());
    };
    if metadata.controller().is_some_and(|owner| owner.uid == newest.uid) {
        api.delete_in_background(&target, &metadata.uid).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(config_map: Value) -> Tail {
        Tail::from_config_map(serde_json::from_value(config_map).unwrap()).unwrap()
    }

    #[test]
    fn a_tail_reads_back_as_it_was_saved() {
        let id = LogId {
            namespace: "n".to_owned(),
            job: "job".to_owned(),
            uid: "uid".to_owned(),
            attempt: 1,
        };
        for (lines, has_start) in [(0, true), (10, false), (30_000, true), (30_000, false)] {
            let tail = Tail {
                bytes: b"line \xff\n".repeat(lines),
                has_start,
                has_end: true,
                store: Some("s3://b".into()),
            };
            let mut config_map = tail.to_config_map(&id);
            assert!(read_back(config_map.clone()) == tail);

            // A reader of the plain text alone must not take the last lines for the whole log.
            config_map["binaryData"].as_object_mut().unwrap().remove(GZIP_KEY);
            let plain = read_back(config_map);
            assert_eq!(plain.has_start, has_start && plain.bytes == tail.bytes);
        }
    }

    #[test]
    fn a_log_that_an_earlier_release_saved_opens_whole() {
        let bytes = b"line\n".repeat(50_000);
        let annotations = json!({"rayprism.dev/has-start": "true", "rayprism.dev/has-end": "true"});
        let data = json!({"driver.log": k8s_openapi::ByteString(bytes.clone())});
        let tail = read_back(json!({"metadata": {"annotations": annotations}, "binaryData": data}));
        let expected = Tail {
            bytes,
            has_start: true,
            has_end: true,
            store: None,
        };
        assert!(tail == expected);
    }
}

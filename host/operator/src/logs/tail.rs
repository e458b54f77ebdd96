//! The end of a log, and the ConfigMap that keeps it. That is stored data.

use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::{Kind, Meta, ObjectRef};
use serde_json::{Value, json};

use super::LogId;
use super::packing::{self, GZIP_KEY, PLAIN_KEY};
use crate::kube::{Api, Patch, Result};

/// A job that is retried for ever must not fill etcd.
const KEPT_ATTEMPTS: u32 = 10;

/// The label that has the job's name. The ConfigMap has none of those by which the operator watches, and so caches.
const JOB: &str = "rayprism.dev/log-of";
/// The label that has the bytes of its data, and so puts it under the budget. The logs of earlier releases lack it.
pub(super) const SIZE: &str = "rayprism.dev/log-size";
/// Whether the plain text begins where the log does.
const HAS_START: &str = "rayprism.dev/has-start";
/// The same for the compressed text.
const GZIP_HAS_START: &str = "rayprism.dev/gzip-has-start";
const HAS_END: &str = "rayprism.dev/has-end";
const STORE: &str = "rayprism.dev/log-store";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tail {
    pub bytes: Vec<u8>,
    pub has_start: bool,
    /// False if the driver still ran, or its head was lost.
    pub has_end: bool,
    /// The URL of the operator's store, if it had one.
    pub store: Option<String>,
}

impl LogId {
    /// The UID keeps it apart from that of an earlier job of the same name, which may not have gone yet.
    fn config_map(&self) -> ObjectRef {
        let Self {
            namespace,
            job,
            uid,
            attempt,
        } = self;
        let uid_end = &uid[uid.floor_char_boundary(uid.len().saturating_sub(5))..];
        Kind::CONFIG_MAP.named(namespace, &format!("{job}-log-{attempt}-{uid_end}"))
    }
}

impl Tail {
    pub async fn find(api: &dyn Api, id: &LogId) -> Result<Option<Self>> {
        Ok(find_own(api, id).await?.and_then(Self::from_config_map))
    }

    fn from_config_map(
        ConfigMap {
            metadata, binary_data, ..
        }: ConfigMap,
    ) -> Option<Self> {
        let mut data = binary_data?;
        let annotations = metadata.annotations.unwrap_or_default();
        let is_set = |key| annotations.get(key).is_some_and(|value| value == "true");
        let (bytes, has_start) = match packing::unpack(&data) {
            Some(bytes) => (bytes, is_set(GZIP_HAS_START)),
            None => (data.remove(PLAIN_KEY)?.0, is_set(HAS_START)),
        };
        Some(Self {
            bytes,
            has_start,
            has_end: is_set(HAS_END),
            store: annotations.get(STORE).cloned(),
        })
    }

    /// A tail that lacks the log's end is replaced by the next one that is saved. One that has it is final.
    pub(super) async fn save(self, api: &dyn Api, id: &LogId) -> Result<()> {
        let config_map = self.to_config_map(id);
        match api.create(&id.config_map(), &config_map).await {
            Ok(_) => {
                // If this fails, the old one still goes with the job.
                _ = delete_oldest(api, id).await;
                Ok(())
            }
            // A quota that is full refuses a name before it is found to be taken.
            Err(error) if matches!(error.code, 403 | 409) => {
                let earlier = find_own(api, id).await?.ok_or(error)?;
                replace(api, id, &earlier, config_map).await
            }
            Err(error) => Err(error),
        }
    }

    fn to_config_map(&self, id: &LogId) -> Value {
        let target = id.config_map();
        let job = Meta {
            name: id.job.clone(),
            uid: id.uid.clone(),
            ..Meta::default()
        };
        let data = packing::pack(&self.bytes);
        let size: usize = data.values().map(|bytes| bytes.0.len()).sum();
        let is_compressed = data.contains_key(GZIP_KEY);
        let mut annotations = json!({
            HAS_START: (self.has_start && !is_compressed).to_string(),
            GZIP_HAS_START: (self.has_start && is_compressed).to_string(),
            HAS_END: self.has_end.to_string(),
        });
        if let Some(url) = &self.store {
            annotations[STORE] = json!(url);
        }
        json!({
            "apiVersion": Kind::CONFIG_MAP.api_version,
            "kind": Kind::CONFIG_MAP.kind,
            "metadata": {
                "name": target.name,
                "namespace": target.namespace,
                "labels": {JOB: id.job, SIZE: size.to_string()},
                "annotations": annotations,
                "ownerReferences": [job.as_controller(&Kind::RAY_JOB)],
            },
            "immutable": self.has_end,
            "binaryData": data,
        })
    }
}

/// `None` also if the name is someone else's.
async fn find_own(api: &dyn Api, id: &LogId) -> Result<Option<ConfigMap>> {
    let found = api
        .find(&id.config_map())
        .await?
        .and_then(|json| json.parse::<ConfigMap>("").ok());
    Ok(found.filter(|found| {
        found
            .metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| owner.uid == id.uid)
    }))
}

async fn replace(api: &dyn Api, id: &LogId, earlier: &ConfigMap, mut patch: Value) -> Result<()> {
    if earlier.immutable == Some(true) {
        return Ok(());
    }
    patch["metadata"]["resourceVersion"] = json!(earlier.metadata.resource_version);
    // A merge patch removes only the keys that it sets to null.
    if patch["binaryData"].get(GZIP_KEY).is_none() {
        patch["binaryData"][GZIP_KEY] = Value::Null;
    }
    api.patch(&id.config_map(), Patch::Merge, &patch).await.map(drop)
}

async fn delete_oldest(api: &dyn Api, newest: &LogId) -> Option<()> {
    let attempt = newest
        .attempt
        .checked_sub(KEPT_ATTEMPTS)
        .filter(|attempt| *attempt > 0)?;
    let target = LogId {
        attempt,
        ..newest.clone()
    }
    .config_map();
    let found: Meta = serde_json::from_value(api.get(&target).await.ok()?.value()["metadata"].take()).ok()?;
    found.controller().filter(|owner| owner.uid == newest.uid)?;
    api.delete(&target, &found.uid, false).await.ok()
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

            // This is all that an earlier release reads, and it must not take the last lines for the whole log.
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
        assert!(
            tail == Tail {
                bytes,
                has_start: true,
                has_end: true,
                store: None
            }
        );
    }
}

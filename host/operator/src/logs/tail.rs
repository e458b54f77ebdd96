//! The end of a log, and the ConfigMap that keeps it. That is stored data.

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::{Kind, Meta, ObjectRef};
use serde_json::{Value, json};

use super::LogId;
pub(super) use super::packing::MAX_BYTES;
use super::packing::{self, GZIP_KEY, PLAIN_KEY};
use crate::kube::{Api, Result, Unusable};
use crate::ray::{Chunks, Driver, DriverLog};

/// Ray finds a log's end only by lines. The first count fills a ConfigMap with usual lines, and the second with any.
const LINE_COUNTS: [usize; 2] = [4096, MAX_BYTES + 1];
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
    /// False if the driver still ran.
    pub has_end: bool,
    /// The URL of the operator's store, if it had one.
    pub store: Option<String>,
}

impl LogId {
    /// The UID keeps it apart from that of an earlier job of the same name, which may not have gone yet.
    fn config_map(&self) -> ObjectRef {
        let Self { namespace, job, uid, attempt } = self;
        let uid_end = &uid[uid.floor_char_boundary(uid.len().saturating_sub(5))..];
        Kind::CONFIG_MAP.named(namespace, &format!("{job}-log-{attempt}-{uid_end}"))
    }
}

impl Tail {
    pub(super) async fn read(log: &mut DriverLog<'_>, driver: &Driver) -> Result<Self, Unusable> {
        let mut tail = Self::default();
        for asked in LINE_COUNTS {
            let lines;
            (tail, lines) = Self::of(log.read(driver, Some(asked)).await?).await?;
            if !tail.has_start || lines < asked {
                break;
            }
        }
        Ok(Self { has_end: driver.has_ended, ..tail })
    }

    /// Also returns how many lines there were at most.
    async fn of(mut chunks: Chunks) -> Result<(Self, usize), Unusable> {
        let (mut bytes, mut lines) = (Vec::new(), 1);
        while let Some(chunk) = chunks.try_next().await? {
            lines += chunk.iter().filter(|byte| **byte == b'\n').count();
            bytes.extend_from_slice(&chunk);
            if bytes.len() > 2 * MAX_BYTES {
                bytes.drain(..bytes.len() - MAX_BYTES - 1);
            }
        }
        let has_start = bytes.len() <= MAX_BYTES;
        let bytes = packing::last_lines(&bytes, MAX_BYTES).to_vec();
        Ok((Self { bytes, has_start, ..Self::default() }, lines))
    }

    pub async fn find(api: &dyn Api, id: &LogId) -> Result<Option<Self>> {
        let found = api.find(&id.config_map()).await?.and_then(|json| json.parse::<ConfigMap>("").ok());
        let is_own = |found: &ConfigMap| found.metadata.owner_references.iter().flatten().any(|it| it.uid == id.uid);
        Ok(found.filter(is_own).and_then(Self::from_config_map))
    }

    fn from_config_map(ConfigMap { metadata, binary_data, .. }: ConfigMap) -> Option<Self> {
        let mut data = binary_data?;
        let annotations = metadata.annotations.unwrap_or_default();
        let is_set = |key| annotations.get(key).is_some_and(|value| value == "true");
        let (bytes, has_start) = match packing::unpack(&data) {
            Some(bytes) => (bytes, is_set(GZIP_HAS_START)),
            None => (data.remove(PLAIN_KEY)?.0, is_set(HAS_START)),
        };
        Some(Self { bytes, has_start, has_end: is_set(HAS_END), store: annotations.get(STORE).cloned() })
    }

    pub(super) async fn save(self, api: &dyn Api, id: &LogId) -> Result<()> {
        api.create(&id.config_map(), &self.to_config_map(id)).await?;
        // If this fails, the old one still goes with the job.
        _ = delete_oldest(api, id).await;
        Ok(())
    }

    fn to_config_map(&self, id: &LogId) -> Value {
        let target = id.config_map();
        let job = Meta { name: id.job.clone(), uid: id.uid.clone(), ..Meta::default() };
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
            "immutable": true,
            "binaryData": data,
        })
    }
}

async fn delete_oldest(api: &dyn Api, newest: &LogId) -> Option<()> {
    let attempt = newest.attempt.checked_sub(KEPT_ATTEMPTS).filter(|attempt| *attempt > 0)?;
    let target = LogId { attempt, ..newest.clone() }.config_map();
    let found: Meta = serde_json::from_value(api.get(&target).await.ok()?.value()["metadata"].take()).ok()?;
    found.controller().filter(|owner| owner.uid == newest.uid)?;
    api.delete(&target, &found.uid, false).await.ok()
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    fn tail_of(log: &[u8]) -> Tail {
        let chunks: Vec<_> = log.chunks(50_000).map(|chunk| Ok(chunk.to_vec().into())).collect();
        Tail::of(futures::stream::iter(chunks).boxed()).now_or_never().unwrap().unwrap().0
    }

    #[test]
    fn a_log_has_start_up_to_the_limit_and_past_it_starts_with_a_line() {
        let log = b"seven \xff\n".repeat(MAX_BYTES);
        assert!(
            tail_of(&log[..MAX_BYTES]) == Tail { bytes: log[..MAX_BYTES].to_vec(), has_start: true, ..Tail::default() }
        );
        for (length, kept) in
            [(MAX_BYTES + 1, MAX_BYTES - 7), (MAX_BYTES + 8, MAX_BYTES), (log.len() - 3, MAX_BYTES - 3)]
        {
            let Tail { bytes, has_start, .. } = tail_of(&log[..length]);
            assert!(
                !has_start && bytes.len() == kept && bytes.starts_with(b"seven") && log[..length].ends_with(&bytes)
            );
        }
    }

    #[test]
    fn a_last_line_that_is_too_long_keeps_its_end() {
        let log = [&b"first\n"[..], &vec![b'x'; 3 * MAX_BYTES], b"end\n"].concat();
        assert!(tail_of(&log).bytes == log[log.len() - MAX_BYTES..]);
    }

    fn read_back(config_map: Value) -> Tail {
        Tail::from_config_map(serde_json::from_value(config_map).unwrap()).unwrap()
    }

    #[test]
    fn a_tail_reads_back_as_it_was_saved() {
        let id = LogId { namespace: "n".to_owned(), job: "job".to_owned(), uid: "uid".to_owned(), attempt: 1 };
        for (lines, has_start) in [(0, true), (10, false), (30_000, true), (30_000, false)] {
            let tail =
                Tail { bytes: b"line \xff\n".repeat(lines), has_start, has_end: true, store: Some("s3://b".into()) };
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
        assert!(tail == Tail { bytes, has_start: true, has_end: true, store: None });
    }
}

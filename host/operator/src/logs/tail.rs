//! The end of a log, and the ConfigMap that keeps it. That is stored data.

use futures::TryStreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use rayprism_api::{Kind, Meta, ObjectRef};
use serde_json::json;

use super::LogId;
use crate::kube::{Api, Result, Unusable};
use crate::ray::{Chunks, Driver, DriverLog};

pub(super) const MAX_BYTES: usize = 256 << 10;
/// Ray finds a log's end only by lines. The first count fills a ConfigMap with usual lines, and the second with any.
const LINE_COUNTS: [usize; 2] = [4096, MAX_BYTES + 1];
/// A job that is retried for ever must not fill etcd.
const KEPT_ATTEMPTS: u32 = 10;

const KEY: &str = "driver.log";
/// The label that has the job's name. The ConfigMap has none of those by which the operator watches, and so caches.
const JOB: &str = "rayprism.dev/log-of";
const HAS_START: &str = "rayprism.dev/has-start";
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
        let excess = bytes.len().saturating_sub(MAX_BYTES);
        if excess > 0 {
            // From the start of a line, unless the last one alone is too long.
            let to_line = bytes[excess - 1..bytes.len() - 1].iter().position(|byte| *byte == b'\n');
            bytes.drain(..excess + to_line.unwrap_or(0));
        }
        Ok((Self { bytes, has_start: excess == 0, ..Self::default() }, lines))
    }

    pub async fn find(api: &dyn Api, id: &LogId) -> Result<Option<Self>> {
        let found = api.find(&id.config_map()).await?.and_then(|json| json.parse::<ConfigMap>("").ok());
        Ok(found.and_then(|ConfigMap { metadata, binary_data, .. }| {
            metadata.owner_references?.iter().find(|owner| owner.uid == id.uid)?;
            let mut annotations = metadata.annotations.unwrap_or_default();
            let [has_start, has_end] =
                [HAS_START, HAS_END].map(|key| annotations.get(key).is_some_and(|it| it == "true"));
            Some(Self { bytes: binary_data?.remove(KEY)?.0, has_start, has_end, store: annotations.remove(STORE) })
        }))
    }

    pub(super) async fn save(self, api: &dyn Api, id: &LogId) -> Result<()> {
        let (target, job) = (id.config_map(), Meta { name: id.job.clone(), uid: id.uid.clone(), ..Meta::default() });
        let mut config_map = json!({
            "apiVersion": Kind::CONFIG_MAP.api_version,
            "kind": Kind::CONFIG_MAP.kind,
            "metadata": {
                "name": target.name,
                "namespace": target.namespace,
                "labels": {JOB: id.job},
                "annotations": {HAS_START: self.has_start.to_string(), HAS_END: self.has_end.to_string()},
                "ownerReferences": [job.as_controller(&Kind::RAY_JOB)],
            },
            "immutable": true,
            "binaryData": {KEY: ByteString(self.bytes)},
        });
        self.store.into_iter().for_each(|url| config_map["metadata"]["annotations"][STORE] = json!(url));
        api.create(&target, &config_map).await?;
        // If this fails, the old one still goes with the job.
        _ = delete_oldest(api, id).await;
        Ok(())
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
}

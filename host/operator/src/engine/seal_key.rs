//! The installation's key, with which supervision records are sealed.
//!
//! It is in a ConfigMap of the operator's namespace, as the keys of revisions are, and nothing ever deletes that. The
//! ConfigMap's name and form, and the derivation of a seal, may never change.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use rayprism_api::{Kind, ObjectRef};
use serde_json::json;
use sha2::Sha256;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::latch::Latch;
use super::wakeups::Wakeups;
use crate::guests::random_key;
use crate::kube::{Api, ApiError, Result, backoff};

const CONFIG_MAP: &str = "rayprism-supervision-key";
const KEY_BYTES: usize = 32;
const SEAL_BYTES: usize = 16;
/// A decision waits this long for the first try to get the key.
const FIRST_TRY_WAIT: Duration = Duration::from_secs(3);

/// Seals texts. It makes no request until the first seal is asked for.
pub(crate) struct SealKey {
    api: Arc<dyn Api>,
    location: ObjectRef,
    /// The keyed MAC, or why there is none. This is `None` until the first try has ended.
    mac: Mutex<Option<Result<Hmac<Sha256>, String>>>,
    wanted: Notify,
    first_try: Latch,
}

impl SealKey {
    /// `namespace` is the operator's own.
    pub fn new(api: Arc<dyn Api>, namespace: &str) -> Arc<Self> {
        Arc::new(Self {
            api,
            location: Kind::CONFIG_MAP.named(namespace, CONFIG_MAP),
            mac: Mutex::default(),
            wanted: Notify::new(),
            first_try: Latch::new(),
        })
    }

    /// Returns the text's seal, or why the key cannot be had. The outer error opens once one of those is known.
    pub(super) fn seal(&self, text: &str) -> Result<Result<String, String>, Latch> {
        let Some(mac) = self.mac.lock().clone() else {
            self.wanted.notify_one();
            return Err(self.first_try.clone());
        };
        Ok(mac.map(|mac| HEXLOWER.encode(&mac.chain_update(text).finalize().into_bytes()[..SEAL_BYTES])))
    }

    /// Waits until a seal is asked for, and then tries to get the key until it has it. Only the leader may run this.
    pub(super) async fn provide(&self, wakeups: &Wakeups) {
        self.wanted.notified().await;
        let limit_first_wait = async {
            if timeout(FIRST_TRY_WAIT, self.first_try.wait()).await.is_err() {
                self.note_failure(&ApiError::no_answer("it is slow"));
            }
        };
        tokio::join!(biased; self.keep_trying(wakeups), limit_first_wait);
    }

    async fn keep_trying(&self, wakeups: &Wakeups) {
        let mut failures = 0u32;
        let mac = loop {
            match self.read_or_create().await {
                Ok(mac) => break mac,
                Err(error) => self.note_failure(&error),
            }
            failures = failures.saturating_add(1);
            sleep(backoff(failures)).await;
        };
        let had_failed = self.mac.lock().replace(Ok(mac)).is_some();
        self.first_try.open();
        if had_failed {
            for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::RAY_SERVICE] {
                wakeups.wake_all(&kind);
            }
        }
    }

    fn note_failure(&self, error: &ApiError) {
        let location = &self.location;
        let cause = format!("cannot get the key in {location} in {}: {error}", location.namespace);
        let is_first = self.mac.lock().replace(Err(cause)).is_none();
        if is_first {
            tracing::warn!(%error, "cannot get the key for supervision records; will keep trying");
        }
        self.first_try.open();
    }

    /// Returns the MAC under the key that the API server has, which is another operator's if that one was quicker.
    async fn read_or_create(&self) -> Result<Hmac<Sha256>> {
        let location = &self.location;
        let stored = match self.api.find(location).await? {
            Some(stored) => stored,
            None => {
                let config_map = json!({
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"name": location.name, "namespace": location.namespace},
                    "immutable": true,
                    "data": {"key": HEXLOWER.encode(&random_key())},
                });
                match self.api.create(location, &config_map).await {
                    Err(error) if error.is_conflict() => self.api.get(location).await?,
                    created => created?,
                }
            }
        };
        let stored = stored.value();
        let text = stored["data"]["key"].as_str().unwrap_or_default();
        let key = HEXLOWER.decode(text.as_bytes()).unwrap_or_default();
        match Hmac::new_from_slice(&key) {
            Ok(mac) if key.len() == KEY_BYTES => Ok(mac),
            _ => Err(ApiError::internal(
                "its `key` is not 64 hex digits; restore it, or delete it for a new one",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::kube::cache::Cache;
    use crate::kube::tests::{Reply, failure, ok, serve};

    fn stored(key: &str) -> Reply {
        ok(json!({"data": {"key": key}}))
    }

    /// Returns a key whose requests get these replies, once it has asked for a seal and its first try has ended.
    async fn after_first_try(replies: Vec<Reply>) -> Arc<SealKey> {
        let replies = Mutex::new(VecDeque::from(replies));
        let (client, requests) = serve(move |_| replies.lock().pop_front().unwrap_or_else(|| failure(500, "")));
        let key = SealKey::new(Arc::new(client), "ops");
        let provider = key.clone();
        tokio::spawn(async move { provider.provide(&Wakeups::new(Arc::new(Cache::new(|_| {})))).await });
        sleep(Duration::from_secs(60)).await;
        assert!(requests.lock().is_empty());
        key.seal("").err().unwrap().wait().await;
        key
    }

    #[tokio::test(start_paused = true)]
    async fn the_loser_of_a_race_seals_with_the_winners_key() {
        let key = after_first_try(vec![failure(404, ""), failure(409, ""), stored(&"00".repeat(32))]).await;
        // This is the start of HMAC-SHA256 of the empty text under a key of zeros.
        assert_eq!(
            key.seal("").ok(),
            Some(Ok("b613679a0814d9ec772f95d778c35fc5".to_owned()))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_damaged_key_seals_nothing_until_it_is_restored() {
        let key = after_first_try(vec![stored(""), stored(&"ab".repeat(32))]).await;
        let cause = key.seal("").ok().unwrap().unwrap_err();
        assert!(cause.contains("ConfigMap rayprism-supervision-key in ops"), "{cause}");
        sleep(Duration::from_secs(60)).await;
        assert!(key.seal("").is_ok_and(|sealed| sealed.is_ok()));
    }
}

//! What one resource's writes leave for its next reconcile.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::ObjectRef;
use tokio::time::Instant;

use super::pruned::PrunedStatus;
use crate::kube::Result;
use crate::kube::cache::CachedClient;

/// A woken resource waits at most this long for further changes.
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
/// A write that is older than this says nothing of how busy the server is.
const LATENCY_MEMORY: Duration = Duration::from_secs(10);

/// What is known of one resource's earlier writes, beyond what the cache shows.
#[derive(Default)]
pub(super) struct Writes {
    /// Objects whose last write may or may not have happened, or whose last answer may be out of date.
    uncertain: Vec<ObjectRef>,
    /// Objects that exist although a decision took them for absent, each with the version that was found.
    found: Mutex<BTreeMap<ObjectRef, String>>,
    last: Option<TimedWrite>,
    /// This is set if the API server did not keep all of the last status.
    pub pruned: Option<PrunedStatus>,
}

struct TimedWrite {
    began: Instant,
    latency: Duration,
}

impl Writes {
    /// Waits for as long as the last write took, up to `LONGEST_GATHERING`, if that write was recent. One change is
    /// usually the first of several, and a busy API server gains most if they share one reconcile.
    pub async fn let_changes_gather(&self) {
        if let Some(last) = &self.last
            && last.began.elapsed() < LATENCY_MEMORY
        {
            tokio::time::sleep(last.latency.min(LONGEST_GATHERING)).await;
        }
    }

    /// Records that a write which began at that time has just ended.
    pub fn record_latency(&mut self, began: Instant) {
        let latency = began.elapsed();
        self.last = Some(TimedWrite { began, latency });
    }

    /// Records that an object exists although a decision took it for absent. Returns whether it was found at the same
    /// version the last time.
    pub fn record_found(&self, target: &ObjectRef, version: &str) -> bool {
        let earlier = self.found.lock().insert(target.clone(), version.to_owned());
        earlier.as_deref() == Some(version)
    }

    /// Has the object read again before the next decision.
    pub fn mark_uncertain(&mut self, target: &ObjectRef) {
        self.uncertain.push(target.clone());
    }

    pub fn has_uncertain(&self) -> bool {
        !self.uncertain.is_empty()
    }

    /// Reads the uncertain objects live and updates the cache, so that the next decision does not make a write twice. A
    /// transient error ends the call, and leaves the unread objects uncertain.
    pub async fn reread_uncertain(&mut self, client: &CachedClient) -> Result<()> {
        let CachedClient { api, cache, .. } = client;
        // The loop runs backwards, since it removes entries.
        for index in (0..self.uncertain.len()).rev() {
            let target = &self.uncertain[index];
            let cached = cache.get(target);
            let (found, overlapped_list) = cache.run_noting_lists(&target.kind, api.find(target)).await;
            match found {
                Ok(Some(json)) => {
                    cache.learn(&target.kind, &json);
                }
                Ok(None) => {
                    if let Some(gone) = cached {
                        cache.forget(target, &gone.metadata().uid);
                    }
                }
                // Reading again would not help, and must not block every later reconcile.
                Err(error) if error.is_permanent() => {}
                Err(error) => return Err(error),
            }
            // A list that ran meanwhile may have outdated this answer too.
            if !overlapped_list {
                self.uncertain.swap_remove(index);
            }
        }
        Ok(())
    }
}

//! When to load a SubmissionMode's or a RayPolicy's spec again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use jiff::Timestamp;
use rayprism_api::mode::Source;
use rayprism_core::Backoff;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::Store;
use super::store::SpecError;

#[derive(Default)]
pub(crate) struct Reload {
    wake: Arc<Notify>,
    /// Of the spec that was last tried.
    pub generation: i64,
    /// Set while a failure may pass by itself.
    retry: Option<Backoff>,
    source_changed: Arc<AtomicBool>,
    source_watches: JoinSet<()>,
}

impl Reload {
    /// `wake` starts another reconcile.
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { wake, ..Self::default() }
    }

    /// Whether the spec or one of its sources has changed, or a retry has come due. The caller must then load it.
    pub fn take_due<'a>(
        &mut self,
        generation: i64,
        sources: impl IntoIterator<Item = &'a Source>,
        store: &Store,
    ) -> bool {
        let is_new = std::mem::replace(&mut self.generation, generation) != generation;
        if is_new {
            (self.retry, self.source_watches) = (None, JoinSet::new());
            // A ConfigMap or a file can change while the spec does not.
            for changes in sources.into_iter().filter_map(|source| store.sources.changes(source)) {
                let (changed, wake) = (self.source_changed.clone(), self.wake.clone());
                let notify = move |()| {
                    changed.store(true, Ordering::Relaxed);
                    wake.notify_one();
                };
                self.source_watches.spawn(changes.map(notify).collect());
            }
        }
        self.source_changed.swap(false, Ordering::Relaxed)
            || is_new
            || self.retry_at().is_some_and(|time| time <= store.clock.now())
    }

    /// Returns the reason for the condition `Ready`.
    pub fn note(&mut self, error: Option<&SpecError>, now: Timestamp) -> &'static str {
        let mut retry = self.retry.unwrap_or_default();
        retry.fail(now);
        self.retry = error.is_some_and(SpecError::is_transient).then_some(retry);
        error.map_or("Loaded", Into::into)
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.map(|retry| retry.retry_at)
    }
}

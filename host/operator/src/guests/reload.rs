//! When to load a SubmissionMode's or a RayPolicy's spec again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use rayprism_api::mode::Source;
use rayprism_core::Backoff;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::Store;
use super::blob::FetchError;
use super::store::SpecError;

/// A compilation can take a core for minutes, so after this many failures it is tried only seldom.
const PROMPT_COMPILATIONS: u32 = 8;
const SELDOM: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(crate) struct Reload {
    /// This names the last good revision while a busy machine keeps it from loading. It is tried along with the spec.
    pub awaited_revision: Option<String>,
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
        Self {
            wake,
            ..Self::default()
        }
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

    /// Takes in the outcome of loading the last good revision, which has that name.
    pub fn note_last_good<R>(&mut self, name: &str, outcome: Result<R, FetchError>) -> Option<R> {
        let may_pass = outcome.as_ref().is_err_and(FetchError::may_be_overload);
        self.awaited_revision = may_pass.then(|| name.to_owned());
        outcome.ok()
    }

    /// Returns the reason for the condition `Ready`.
    pub fn note(&mut self, error: Option<&SpecError>, now: Timestamp) -> &'static str {
        let mut retry = self.retry.unwrap_or_default();
        retry.fail(now);
        if error.is_none() {
            self.awaited_revision = None;
        }
        let compiles = self.awaited_revision.is_some() || matches!(error, Some(SpecError::InvalidModule(_)));
        if compiles && retry.failures > PROMPT_COMPILATIONS {
            retry.retry_at = now.saturating_add(SELDOM).unwrap_or(now);
        }
        let may_pass = self.awaited_revision.is_some() || error.is_some_and(SpecError::is_transient);
        self.retry = may_pass.then_some(retry);
        error.map_or("Loaded", Into::into)
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.map(|retry| retry.retry_at)
    }
}

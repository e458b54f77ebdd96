//! What one SubmissionMode or RayPolicy keeps between steps, and how the outcome of each step changes that.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::condition::CANARY_STOPPED;

use super::canary::{CanaryFailure, StoppedCanary};
use super::observe::GuestResource;
use super::outcome::{FailureReason, LoadFailure, LoadOutcome, RestoreError, Restored};
use super::serving::{Loaded, LoadedCanary, Serving};
use super::spec::GuestSpec;
use super::step::Report;
use crate::Backoff;

/// A compilation can take a core for minutes, so after this many failures it is tried only seldom.
const MAX_PROMPT_COMPILATIONS: u32 = 8;
const SELDOM: SignedDuration = SignedDuration::from_mins(5);

/// The memory of a resource whose spec is an `S`, and whose compiled guests are `G`s. A restart loses it.
pub struct Memory<S: GuestSpec, G> {
    pub(super) serving: Serving<G>,
    /// Whether the revisions that the status names have been looked for.
    pub(super) is_restored: bool,
    /// The generation of the spec that was last tried.
    pub(super) tried_generation: i64,
    /// Why that spec did not load.
    pub(super) failure_reason: Option<FailureReason>,
    /// This is set while a failure may pass by itself.
    pub(super) retry: Option<Backoff>,
    /// This names the last good revision while a busy machine keeps it from loading. It is tried along with the spec.
    pub(super) awaited_revision: Option<String>,
    /// Unlike the loaded canary's own flag, this outlasts a reload, and is restored from the status after a restart.
    pub(super) stopped_canary: Option<StoppedCanary>,
    /// Until then, the status keeps the usage that it has.
    pub(super) quiet_until: Option<Timestamp>,
    /// The status that this operator last arrived at.
    pub(super) reported: Option<S::Status>,
}

impl<S: GuestSpec, G> Default for Memory<S, G> {
    fn default() -> Self {
        Self {
            serving: Serving::default(),
            is_restored: false,
            tried_generation: 0,
            failure_reason: None,
            retry: None,
            awaited_revision: None,
            stopped_canary: None,
            quiet_until: None,
            reported: None,
        }
    }
}

impl<S: GuestSpec, G> Memory<S, G> {
    /// Returns what workloads should get.
    pub fn serving(&self) -> &Serving<G> {
        &self.serving
    }

    /// Says whether the status keeps the usage that it has, so that there is no need to observe it.
    pub fn is_quiet(&self, now: Timestamp) -> bool {
        self.quiet_until.is_some_and(|until| now < until)
    }

    /// Notes the outcome of a [`Restore`](super::Restore) that began at `started`: serves the revisions that have
    /// loaded, and takes over a stopped canary from the status. A spec that was Ready, names only registries, and is
    /// restored in full is not loaded again.
    pub fn note_restore(&mut self, resource: &GuestResource<S>, restored: Restored<G>, started: Timestamp) {
        let status = S::common_status(&resource.status);
        self.is_restored = true;
        self.serving.uid.clone_from(&resource.metadata.uid);
        self.set_last_good(status.revision, restored.main);
        if self.serving.main.is_some() {
            self.serving.generation = status.observed_generation;
        }
        self.stopped_canary = status.conditions.get(CANARY_STOPPED).map(|condition| StoppedCanary {
            hash: status.stopped_canary,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        });
        self.set_canary(&resource.spec, restored.canary);
        self.quiet_until = quiet_after::<S>(started);

        // A restart must not move a guest to whatever its tag has come to mean, so such a spec counts as loaded.
        let is_whole = self.serving.main.is_some() && self.serving.canary.is_some() == resource.spec.canary().is_some();
        let is_from_registry = resource.spec.sources().all(|source| source.oci.is_some());
        if is_whole && is_from_registry && resource.is_reported_ready() {
            self.tried_generation = resource.metadata.generation;
        }
    }

    /// Notes the outcome of a [`Load`](super::Load) that has ended at `now`. A success replaces what is served. After a
    /// failure the last good revision goes on serving, and a retry is set if one could help.
    pub fn note_load(&mut self, resource: &GuestResource<S>, outcome: LoadOutcome<G>, now: Timestamp) {
        let generation = resource.metadata.generation;
        if self.tried_generation != generation {
            // The failures of an earlier spec do not count against this one.
            self.retry = None;
        }
        self.tried_generation = generation;
        self.serving.generation = generation;

        match outcome {
            LoadOutcome::Loaded(revisions) => {
                self.serving.main = revisions.main;
                self.set_canary(&resource.spec, revisions.canary);
                self.serving.error = None;
                self.failure_reason = None;
                self.awaited_revision = None;
                self.retry = None;
            }
            LoadOutcome::Failed { failure, fallback } => {
                if let Some(fallback) = fallback
                    && let Some(name) = self.awaited_revision.take()
                {
                    self.set_last_good(name, fallback);
                }
                self.retry = self.retry_after(&failure, now);
                self.failure_reason = Some(failure.reason);
                self.serving.error = Some(failure.message);
                self.update_canary_stop(&resource.spec);
            }
        }
    }

    /// Stops giving new attempts to the canary, until its revision or any field of `spec.canary` changes. Running
    /// attempts keep their pins. This does nothing if no canary is loaded.
    pub fn stop_canary(&mut self, failure: &CanaryFailure) {
        let Some(canary) = &mut self.serving.canary else {
            return;
        };
        let revision = &canary.revision.info.name;
        // The condition's reason is the name of the failure's variant.
        let reason: &str = failure.into();
        self.stopped_canary = Some(StoppedCanary {
            hash: canary.hash.clone(),
            reason: reason.to_owned(),
            message: format!("Revision {revision} takes no new attempts until the canary is changed: {failure}"),
        });
        canary.is_stopped = true;
    }

    /// Notes a [`Report`] whose status has been written, or needed no write.
    pub fn note_report(&mut self, report: Report<S::Status>) {
        self.reported = Some(report.status);
        self.quiet_until = report.quiet_until;
    }

    /// Serves the saved revision of that name if it has loaded, and awaits it if it may yet load.
    fn set_last_good(&mut self, name: String, outcome: Result<Loaded<G>, RestoreError>) {
        let may_load_later = matches!(outcome, Err(RestoreError::Overloaded));
        self.awaited_revision = may_load_later.then_some(name);
        self.serving.main = outcome.ok();
    }

    /// Serves `revision` as the canary, or no canary if the revision or the spec's canary is missing.
    fn set_canary(&mut self, spec: &S, revision: Option<Loaded<G>>) {
        self.serving.canary = match (revision, spec.canary()) {
            (Some(revision), Some(canary)) => Some(LoadedCanary::new(revision, canary)),
            _ => None,
        };
        self.update_canary_stop(spec);
    }

    /// Marks the served canary as stopped if it is the one that was stopped. Forgets the stop if the canary has changed
    /// in any way, or has been removed.
    fn update_canary_stop(&mut self, spec: &S) {
        // Until the spec's canary has loaded, it is unknown whether it is the one that was stopped.
        let has_yet_to_load = self.serving.canary.is_none() && spec.canary().is_some();
        if has_yet_to_load {
            return;
        }
        if let Some(stopped) = &self.stopped_canary
            && stopped.hash != self.serving.canary_hash()
        {
            self.stopped_canary = None;
        }
        if let Some(canary) = &mut self.serving.canary {
            canary.is_stopped = self.stopped_canary.is_some();
        }
    }

    /// Returns the backoff with this failure counted, or `None` if only a change to the spec or to its source can help.
    /// Retries that would compile a guest become rare after `MAX_PROMPT_COMPILATIONS` failures.
    fn retry_after(&self, failure: &LoadFailure, now: Timestamp) -> Option<Backoff> {
        let awaits_revision = self.awaited_revision.is_some();
        if !failure.is_transient && !awaits_revision {
            return None;
        }
        let mut retry = self.retry.unwrap_or_default();
        retry.fail(now);
        let retry_compiles = awaits_revision || failure.reason == FailureReason::InvalidModule;
        if retry_compiles && retry.failures > MAX_PROMPT_COMPILATIONS {
            retry.retry_at = now.saturating_add(SELDOM).unwrap_or(now);
        }
        Some(retry)
    }
}

/// Returns until when the status keeps its usage after a write at `start`, if this kind has such a delay.
pub(super) fn quiet_after<S: GuestSpec>(start: Timestamp) -> Option<Timestamp> {
    let delay = S::USAGE_DELAY?;
    Some(start.saturating_add(delay).unwrap_or(start))
}

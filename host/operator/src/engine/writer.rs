//! Makes one resource's decision on the cache, and carries it out: first the effects, in order, and then the status.

use futures::future::join_all;
use jiff::Timestamp;
use rayprism_api::{Kind, ObjectRef};
use rayprism_core::{Decision, Effect, FailedWrites, Pacing, World, WriteError};
use serde::Serialize;
use tokio::time::Instant;

use super::applier::Applier;
use super::effects::{EffectError, Performed, Performer};
use super::next::Next;
use super::pruned::PrunedStatus;
use super::queue::Permits;
use super::writes::Writes;
use crate::kube::cache::{CachedClient, Item};
use crate::kube::{ApiError, Result};

/// Pods are written side by side, in batches that double from one up to this size. So a quota that is already full
/// costs only one failed request.
const LARGEST_BATCH: usize = 16;

/// Decides and writes for one reconcile of one resource.
pub(crate) struct Writer<'a> {
    pub applier: &'a Applier,
    pub target: &'a ObjectRef,
    pub resource: Item,
    pub(super) writes: &'a mut Writes,
    pub(super) permits: Permits<'a>,
}

/// Whether a decision still holds after a batch of its effects.
enum Progress {
    Continue,
    DecideAgain,
}

impl Writer<'_> {
    /// Runs `decide` on the cache, and does so on another thread if `calls_guest` is set.
    ///
    /// If the decision needed a kind or a lookup that was not yet watched, or the key for seals, this waits for that
    /// and returns `None`. The decision must then be made again.
    pub async fn decide<T, F>(&mut self, calls_guest: bool, decide: F) -> Result<Option<T>>
    where
        T: Send + 'static,
        F: FnOnce(&dyn World, Timestamp) -> T + Send + 'static,
    {
        let applier = self.applier.clone();
        let target = self.target.clone();
        let clock = self.applier.clock;
        let decide_on_cache = move || applier.read(&target, |world| decide(world, clock.now()));
        let decided = if calls_guest {
            let finished = self.permits.await_guests(clock.offload(decide_on_cache)).await;
            finished.ok_or_else(|| ApiError::internal("the decision panicked"))?
        } else {
            decide_on_cache()
        };
        match decided {
            Ok(decision) => Ok(Some(decision)),
            Err(awaited) => {
                self.permits.end_decision();
                self.applier.wait_for(awaited).await;
                Ok(None)
            }
        }
    }

    /// Applies the decision's effects, and then writes its status. If an effect is stale or rejected, this skips the
    /// status and asks for another reconcile at once.
    pub async fn carry_out(&mut self, decision: &Decision<impl Serialize + Sync>, pacing: &mut Pacing) -> Result<Next> {
        let Some(version) = self.apply(&decision.effects, pacing).await? else {
            return Ok(Next::Now);
        };
        if let Some(status) = &decision.status {
            self.set_status(&version, status).await?;
        }
        Ok(Next::after(decision))
    }

    /// Gives back the decision permit, applies the effects in order, and stops after the first batch in which one
    /// fails. `pacing` learns of rejected writes, and of the events that were skipped.
    ///
    /// Returns the resource's version after the effects, or `None` if one was stale or rejected, so that the decision
    /// must be made again. Any other failure is an error.
    pub async fn apply(&mut self, effects: &[Effect], pacing: &mut Pacing) -> Result<Option<String>> {
        self.permits.end_decision();
        let mut version = self.resource.metadata().resource_version.clone();
        let mut batches = Batches::new(effects);
        while let Some(batch) = batches.next() {
            let progress = self.apply_batch(batch, &mut pacing.failed_writes, &mut version).await;
            if !matches!(progress, Ok(Progress::Continue)) {
                pacing.abandon(batches.remaining);
                progress?;
                return Ok(None);
            }
        }
        Ok(Some(version))
    }

    /// Performs effects side by side, and records how each went. If one of them writes the resource itself, this
    /// updates `version`.
    async fn apply_batch(
        &mut self,
        batch: &[Effect],
        failed_writes: &mut FailedWrites,
        version: &mut String,
    ) -> Result<Progress> {
        let outcomes = self.perform_all(batch, failed_writes).await;

        let mut progress = Ok(Progress::Continue);
        for (effect, Performed { result, outdated }) in batch.iter().zip(outcomes) {
            if let Some(target) = &outdated {
                self.writes.mark_uncertain(target);
            }
            match result {
                Ok(written) => {
                    // The Pods of a group share one entry, so a success must not wipe out the failure of an earlier
                    // effect of this batch.
                    if matches!(progress, Ok(Progress::Continue)) {
                        failed_writes.record_success(effect);
                    }
                    if let Some(written) = written
                        && written.metadata().uid == self.resource.metadata().uid
                    {
                        version.clone_from(&written.metadata().resource_version);
                    }
                }
                Err(error) => {
                    let after_failure = self.record_failure(effect, error, failed_writes);
                    // The first API error is the one that the reconcile fails with.
                    if progress.is_ok() {
                        progress = after_failure;
                    }
                }
            }
        }
        progress
    }

    /// Performs the effects side by side, and records how long that took if any of them writes.
    async fn perform_all(&mut self, batch: &[Effect], failed_writes: &FailedWrites) -> Vec<Performed> {
        let performer = Performer {
            applier: self.applier,
            resource_ref: self.target,
            resource: self.resource.metadata(),
            writes: self.writes,
            failed_writes,
        };
        let began = Instant::now();
        let outcomes = join_all(batch.iter().map(|effect| performer.perform(effect))).await;
        if batch.iter().any(|effect| effect.written().is_some()) {
            self.writes.record_latency(began);
        }
        outcomes
    }

    /// Records a rejection in `failed_writes`, and has the object read again if the write may have happened all the
    /// same. Returns `DecideAgain`, except that an API error is passed on.
    fn record_failure(
        &mut self,
        effect: &Effect,
        error: EffectError,
        failed_writes: &mut FailedWrites,
    ) -> Result<Progress> {
        match error {
            EffectError::Stale => Ok(Progress::DecideAgain),
            EffectError::Rejected { cause, message } => {
                // A server that fails may have made the write all the same.
                if cause == WriteError::Unavailable
                    && let Some(target) = effect.written()
                {
                    self.writes.mark_uncertain(target);
                }
                failed_writes.record_failure(effect, cause, message, self.applier.clock.now());
                Ok(Progress::DecideAgain)
            }
            EffectError::Api(error) => {
                if let Some(target) = effect.written() {
                    self.writes.mark_uncertain(target);
                }
                Err(error)
            }
        }
    }

    /// Replaces the status, if the resource is still at `version`, and puts the answer into the cache. Returns the
    /// resource as it was written, or `None` if the answer cannot be parsed.
    pub async fn set_status(&mut self, version: &str, status: &(impl Serialize + Sync)) -> Result<Option<Item>> {
        let CachedClient { api, cache, .. } = &self.applier.client;
        let kind = &self.target.kind;
        let began = Instant::now();
        let request = api.set_status(self.target, version, status);
        let (answer, overlapped_list) = cache.run_noting_lists(kind, request).await;
        self.writes.record_latency(began);

        // Of all errors, only a conflict proves that nothing was written.
        let is_in_doubt = answer.as_ref().is_err_and(|error| !error.is_conflict());
        // If a list ran meanwhile, the answer may put a deleted resource back into the cache, and no watch would take
        // it out again. In either case the next reconcile reads the resource live.
        if overlapped_list || is_in_doubt {
            self.writes.mark_uncertain(self.target);
        }
        let written = cache.learn(kind, &answer?).map(|(item, _is_new)| item);
        // What the CRD has pruned is remembered, or each reconcile would write it again.
        self.writes.pruned = written.as_ref().and_then(|item| PrunedStatus::between(status, item));
        Ok(written)
    }
}

/// Cuts effects into the batches that run side by side. Consecutive writes of Pods share a batch, and any other effect
/// runs alone.
struct Batches<'a> {
    remaining: &'a [Effect],
    /// The next batch may hold this many Pods.
    pod_limit: usize,
}

impl<'a> Batches<'a> {
    fn new(effects: &'a [Effect]) -> Self {
        Self {
            remaining: effects,
            pod_limit: 1,
        }
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = &'a [Effect];

    fn next(&mut self) -> Option<Self::Item> {
        let candidates = self.remaining.iter().take(self.pod_limit);
        let pods = candidates.take_while(|effect| writes_pod(effect)).count();
        if pods == 0 {
            self.pod_limit = 1;
            return self.remaining.split_off(..1);
        }
        self.pod_limit = (self.pod_limit * 2).min(LARGEST_BATCH);
        self.remaining.split_off(..pods)
    }
}

fn writes_pod(effect: &Effect) -> bool {
    effect.written().is_some_and(|target| target.kind == Kind::POD)
}

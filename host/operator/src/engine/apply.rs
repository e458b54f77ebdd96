//! Carrying out a decision.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use rayprism_api::{Kind, ObjectRef, keys};
use rayprism_core::{Decision, Effect, FailedWrite, FailedWrites, Pacing, World, WriteError};
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use super::Next;
use super::pruned::PrunedStatus;
use super::queue::Permits;
use crate::clock::Clock;
use crate::kube::cache::{CachedClient, Item};
use crate::kube::events::Recorder;
use crate::kube::{ApiError, Patch, Result};
use crate::metrics::Metrics;

/// Pods are written side by side, in batches that double up to this size, so that a quota costs one failed request.
const LARGEST_BATCH: usize = 16;
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
/// An older write says nothing of how busy the server is.
const LATENCY_MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Applier {
    pub client: CachedClient,
    pub recorder: Recorder,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
}

/// What one resource's writes leave for its next reconcile.
#[derive(Default)]
pub(crate) struct Writes {
    /// Objects whose last write may or may not have happened, or whose last answer may be out of date.
    uncertain: Vec<ObjectRef>,
    /// Objects that exist although a decision took them for absent, each with the version that was found.
    found: Mutex<BTreeMap<ObjectRef, String>>,
    /// When the last write began, and how long it took.
    last: Option<(Instant, Duration)>,
    /// Set if the API server did not keep all of the last status.
    pub(super) pruned: Option<PrunedStatus>,
}

impl Writes {
    /// Waits for as long as the last write took. One change is usually the first of several, and the busier the API
    /// server is, the more it gains if they all get one answer.
    pub async fn let_changes_gather(&self) {
        if let Some((_, latency)) = self.last.filter(|(began, _)| began.elapsed() < LATENCY_MEMORY) {
            tokio::time::sleep(latency.min(LONGEST_GATHERING)).await;
        }
    }

    pub fn has_uncertain(&self) -> bool {
        !self.uncertain.is_empty()
    }

    fn note_latency(&mut self, began: Instant) {
        self.last = Some((began, began.elapsed()));
    }
}

/// Decides and writes for one reconcile of one resource.
pub(crate) struct Writer<'a> {
    pub applier: &'a Applier,
    pub target: &'a ObjectRef,
    pub resource: Item,
    pub(super) writes: &'a mut Writes,
    pub(super) permits: Permits<'a>,
}

/// The object as it has been written, if it has.
type Performed = Result<Option<Item>, EffectError>;

/// Why the rest of a decision no longer holds.
enum EffectError {
    /// The cache has learnt something that the decision did not know.
    Stale,
    Refused(WriteError, String),
    Failed(ApiError),
}

impl Applier {
    /// So that the next decision does not make them twice.
    pub async fn reread_uncertain_writes(&self, Writes { uncertain, .. }: &mut Writes) -> Result<()> {
        let CachedClient { api, cache, .. } = &self.client;
        for index in (0..uncertain.len()).rev() {
            let target = &uncertain[index];
            let cached = cache.get(target);
            let (found, overlapped) = cache.overlapping_lists(&target.kind, api.find(target)).await;
            match found {
                Ok(Some(json)) => _ = cache.learn(&target.kind, &json),
                Ok(None) => cached
                    .iter()
                    .for_each(|gone| cache.forget(target, &gone.metadata().uid)),
                Err(error) if error.is_permanent() => {}
                Err(error) => return Err(error),
            }
            if !overlapped {
                uncertain.swap_remove(index);
            }
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// Runs `decide` on the cache: on another thread, if it calls a guest. `None` if it must be made again, since it
    /// needed a kind that was not yet watched.
    pub async fn decide<T, F>(&mut self, calls_guest: bool, decide: F) -> Result<Option<T>>
    where
        T: Send + 'static,
        F: FnOnce(&dyn World, Timestamp) -> T + Send + 'static,
    {
        let client = self.applier.client.clone();
        let clock = self.applier.clock;
        let read = move || client.read(|world| decide(world, clock.now()));
        let decided = if calls_guest {
            self.permits.await_guests(clock.offload(read)).await
        } else {
            Some(read())
        };
        let decided = decided.ok_or_else(|| ApiError {
            code: 0,
            message: "the decision panicked".to_owned(),
        })?;
        if let Err(unwatched) = &decided {
            self.permits.end_decision();
            _ = self.applier.client.watches.ensure(unwatched).await;
        }
        Ok(decided.ok())
    }

    /// The effects, and then the status.
    pub async fn carry_out(&mut self, decision: &Decision<impl Serialize + Sync>, pacing: &mut Pacing) -> Result<Next> {
        let Some(version) = self.apply(&decision.effects, pacing).await? else {
            return Ok(Next::Now);
        };
        if let Some(status) = &decision.status {
            self.set_status(&version, status).await?;
        }
        Ok(Next::after(decision))
    }

    /// Returns the resource's version after the effects, or `None` if the decision must be made again.
    pub async fn apply(&mut self, effects: &[Effect], pacing: &mut Pacing) -> Result<Option<String>> {
        self.permits.end_decision();
        let failed_writes = &mut pacing.failed_writes;
        let mut version = self.resource.metadata().resource_version.clone();
        let (mut rest, mut batch_size) = (effects, 1);
        while !rest.is_empty() {
            let is_pod = |effect: &&Effect| effect.written().is_some_and(|target| target.kind == Kind::POD);
            let batch;
            (batch, rest) = rest.split_at(rest.iter().take(batch_size).take_while(is_pod).count().max(1));
            batch_size = if batch.iter().all(|effect| is_pod(&effect)) {
                (batch_size * 2).min(LARGEST_BATCH)
            } else {
                1
            };

            let (mut verdict, began) = (Ok(true), Instant::now());
            let outcomes = join_all(
                batch
                    .iter()
                    .map(|effect| self.perform_and_check_lists(effect, failed_writes)),
            )
            .await;
            batch
                .iter()
                .any(|effect| effect.written().is_some())
                .then(|| self.writes.note_latency(began));
            for (effect, (outcome, is_uncertain)) in batch.iter().zip(outcomes) {
                self.writes
                    .uncertain
                    .extend(touched(effect).filter(|_| is_uncertain).cloned());
                match outcome {
                    Ok(written) => {
                        if verdict.as_ref().is_ok_and(|going_well| *going_well) {
                            failed_writes.record_success(effect);
                        }
                        let own = written.filter(|item| item.metadata().uid == self.resource.metadata().uid);
                        own.into_iter()
                            .for_each(|own| version.clone_from(&own.metadata().resource_version));
                    }
                    Err(error) => verdict = verdict.and(self.note(effect, error, failed_writes).map(|()| false)),
                }
            }
            if !matches!(verdict, Ok(true)) {
                pacing.abandon(rest);
                return verdict.map(|_| None);
            }
        }
        Ok(Some(version))
    }

    fn note(&mut self, effect: &Effect, error: EffectError, failed_writes: &mut FailedWrites) -> Result<()> {
        match error {
            EffectError::Stale => {}
            EffectError::Refused(cause, message) => {
                // A server that fails may have made the write all the same.
                self.writes
                    .uncertain
                    .extend(effect.written().filter(|_| cause == WriteError::Unavailable).cloned());
                failed_writes.record_failure(effect, cause, message, self.applier.clock.now());
            }
            EffectError::Failed(error) => {
                self.writes.uncertain.extend(effect.written().cloned());
                return Err(error);
            }
        }
        Ok(())
    }

    /// Also returns whether a list may have outdated the answer.
    async fn perform_and_check_lists(&self, effect: &Effect, failed_writes: &FailedWrites) -> (Performed, bool) {
        match touched(effect) {
            Some(it) => {
                self.applier
                    .client
                    .cache
                    .overlapping_lists(&it.kind, self.perform(effect, failed_writes))
                    .await
            }
            None => (self.perform(effect, failed_writes).await, false),
        }
    }

    async fn perform(&self, effect: &Effect, failed_writes: &FailedWrites) -> Performed {
        let CachedClient { api, cache, .. } = &self.applier.client;
        let (target, written) = match effect {
            Effect::Event(event) => {
                self.applier
                    .recorder
                    .record(&self.target.kind, self.resource.metadata(), event.clone());
                return Ok(None);
            }
            Effect::ConfirmAbsent(target) => {
                let found = api.find(target).await.map_err(EffectError::Failed)?;
                return match found.and_then(|json| cache.learn(&target.kind, &json)) {
                    Some((_, true)) => Err(EffectError::Stale),
                    Some((unseen, false)) if cache.get(target).is_none() => self.restore_label(target, &unseen).await,
                    // The cache may have got it since the decision. If the next one is the same, it is not the one meant.
                    Some((known, false)) => {
                        let version = &known.metadata().resource_version;
                        let earlier = self.writes.found.lock().insert(target.clone(), version.clone());
                        if earlier.as_ref() == Some(version) {
                            Ok(None)
                        } else {
                            Err(EffectError::Stale)
                        }
                    }
                    None => Ok(None),
                };
            }
            Effect::ConfirmInputs { versions, .. } => {
                let confirmed = crate::pool_inputs::confirm(&**api, versions).await;
                return confirmed
                    .map(|()| None)
                    .map_err(|(cause, message)| EffectError::Refused(cause, message));
            }
            Effect::Delete {
                target,
                uid,
                foreground,
            } => {
                return self.note_deletion(target, uid, api.delete(target, uid, *foreground).await);
            }
            Effect::DeleteUnchanged { target, uid, version } => {
                return self.note_deletion(target, uid, api.delete_unchanged(target, version).await);
            }
            Effect::Create(draft) => {
                // A name may stay taken for good, as when a user provides the Secret. A read can tell that.
                let was_taken = failed_writes.of(effect).is_some_and(FailedWrite::is_name_taken);
                if was_taken && let Some(conflict) = self.name_conflict(&draft.target).await {
                    return Err(conflict);
                }
                match api.create(&draft.target, &draft.body).await {
                    Err(error) if error.code == 409 => {
                        return Err(self
                            .name_conflict(&draft.target)
                            .await
                            .unwrap_or(EffectError::Failed(error)));
                    }
                    created => (&draft.target, created),
                }
            }
            Effect::Apply(draft) => (&draft.target, api.patch(&draft.target, Patch::Apply, &draft.body).await),
            Effect::Patch(draft) => (&draft.target, api.patch(&draft.target, Patch::Merge, &draft.body).await),
        };
        let written = written.map_err(|error| self.classify(target, error))?;
        Ok(cache.learn(&target.kind, &written).map(|(item, _)| item))
    }

    fn note_deletion(&self, target: &ObjectRef, uid: &str, answer: Result<()>) -> Performed {
        match answer {
            Ok(()) => self
                .applier
                .client
                .cache
                .mark_deleting(target, uid, self.applier.clock.now()),
            Err(error) if error.code == 404 => self.applier.client.cache.forget(target, uid),
            Err(error) => return Err(self.classify(target, error)),
        }
        Ok(None)
    }

    fn classify(&self, target: &ObjectRef, error: ApiError) -> EffectError {
        let is_own = target == self.target;
        let cause = match error.code {
            404 if is_own => return EffectError::Failed(error),
            413 | 422 => WriteError::Invalid,
            429 | 500.. => WriteError::Unavailable,
            _ if error.is_permanent() => WriteError::Forbidden,
            _ => return EffectError::Failed(error),
        };
        EffectError::Refused(cause, format!("Cannot write {target}: {error}"))
    }

    /// An object that has lost the label by which it is watched still runs, and must not be taken for gone.
    async fn restore_label(&self, target: &ObjectRef, unseen: &Item) -> Performed {
        let metadata = unseen.metadata();
        let (key, value) = match metadata.controller().map(|owner| (owner.kind.as_str(), owner)) {
            Some(("RayCluster", owner)) => (keys::CLUSTER, owner.name.as_str()),
            Some(("RayJob", owner)) if owner.uid == self.resource.metadata().uid => (keys::ORIGIN_KIND, "RayJob"),
            _ => return Ok(None),
        };
        if metadata.labels.contains_key(key) {
            return Ok(None);
        }
        let patch = json!({"metadata": {"uid": metadata.uid, "labels": {key: value}}});
        let restored = self
            .applier
            .client
            .api
            .patch(target, Patch::Merge, &patch)
            .await
            .map_err(EffectError::Failed)?;
        self.applier.client.cache.learn(&target.kind, &restored);
        Err(EffectError::Stale)
    }

    /// `None` unless the name is taken: by an earlier write of ours, or by someone else.
    async fn name_conflict(&self, target: &ObjectRef) -> Option<EffectError> {
        let (holder, is_new) = match self.applier.client.api.find(target).await {
            Ok(found) => self.applier.client.cache.learn(&target.kind, &found?)?,
            Err(error) => return Some(EffectError::Failed(error)),
        };
        let holder = holder.metadata();
        let controller = holder.controller();
        if holder
            .owner_references
            .iter()
            .any(|owner| owner.uid == self.resource.metadata().uid)
        {
            let hidden = format!("{target} exists, but has lost the labels by which the operator finds it");
            let is_seen = is_new || self.applier.client.cache.get(target).is_some();
            return Some(if is_seen {
                EffectError::Stale
            } else {
                EffectError::Refused(WriteError::Forbidden, hidden)
            });
        }
        let whose = controller.map_or("someone else".to_owned(), |owner| {
            format!("{} {}", owner.kind, owner.name)
        });
        let cause = WriteError::NameTaken(controller.map(|owner| owner.kind.clone()).unwrap_or_default());
        Some(EffectError::Refused(
            cause,
            format!("{target} already exists, and belongs to {whose}"),
        ))
    }

    pub async fn set_status(&mut self, version: &str, status: &(impl Serialize + Sync)) -> Result<Option<Item>> {
        let (CachedClient { api, cache, .. }, kind) = (&self.applier.client, &self.target.kind);
        let began = Instant::now();
        let (written, overlapped) = cache
            .overlapping_lists(kind, api.set_status(self.target, version, status))
            .await;
        self.writes.note_latency(began);
        if overlapped || written.as_ref().is_err_and(|error| error.code != 409) {
            self.writes.uncertain.push(self.target.clone());
        }
        let answer = cache.learn(kind, &written?).map(|(item, _)| item);
        self.writes.pruned = answer.as_ref().and_then(|answer| PrunedStatus::between(status, answer));
        Ok(answer)
    }
}

fn touched(effect: &Effect) -> Option<&ObjectRef> {
    if let Effect::ConfirmAbsent(target) = effect {
        Some(target)
    } else {
        effect.written()
    }
}

//! Carrying out a decision.

use futures::future::join_all;
use rayprism_api::object::{Kind, Meta, ObjectRef};
use rayprism_core::{Effect, Refusals};
use serde::Serialize;

use crate::api::{ApiError, Patch};
use crate::cache::Item;
use crate::operator::Context;

/// Pods are written side by side, in batches that double up to this size, so that a quota costs one failed request.
const LARGEST_BATCH: usize = 16;

/// Writes on behalf of one resource.
pub(super) struct Writer<'a> {
    pub context: &'a Context,
    pub kind: &'a Kind,
    pub subject: &'a Meta,
    pub refusals: &'a mut Refusals,
    /// Objects whose last write may or may not have happened, or whose last answer may be out of date.
    pub in_doubt: &'a mut Vec<ObjectRef>,
}

/// Why the rest of a decision no longer holds.
enum Setback {
    /// The cache has learnt something that the decision did not know.
    News,
    Refused {
        message: String,
        held_by: Option<String>,
    },
    Failed(ApiError),
}

/// Reads whatever is in doubt, so that the next decision does not do it twice.
pub(super) async fn settle_doubts(context: &Context, in_doubt: &mut Vec<ObjectRef>) -> Result<(), ApiError> {
    for index in (0..in_doubt.len()).rev() {
        let target = &in_doubt[index];
        let cached = context.cache.get(target);
        let (found, met_list) = context.cache.beside_lists(&target.kind, context.api.find(target)).await;
        match found {
            Ok(Some(json)) => _ = context.cache.learn(&target.kind, &json),
            Ok(None) => cached.iter().for_each(|ghost| context.cache.forget(target, &ghost.metadata().uid)),
            Err(error) if error.is_refusal() => {}
            Err(error) => return Err(error),
        }
        if !met_list {
            in_doubt.swap_remove(index);
        }
    }
    Ok(())
}

impl Writer<'_> {
    /// Returns the subject's version after the effects, or `None` if the decision must be made again.
    pub async fn apply(&mut self, effects: &[Effect]) -> Result<Option<String>, ApiError> {
        let mut version = self.subject.resource_version.clone();
        let (mut rest, mut batch_size) = (effects, 1);
        while !rest.is_empty() {
            let is_pod = |effect: &&Effect| effect.written().is_some_and(|target| target.kind == Kind::POD);
            let batch;
            (batch, rest) = rest.split_at(rest.iter().take(batch_size).take_while(is_pod).count().max(1));
            batch_size =
                if batch.iter().all(|effect| is_pod(&effect)) { (batch_size * 2).min(LARGEST_BATCH) } else { 1 };

            let mut verdict = Ok(true);
            let outcomes = join_all(batch.iter().map(|effect| self.perform_beside_lists(effect))).await;
            for (effect, (outcome, doubt)) in batch.iter().zip(outcomes) {
                self.in_doubt.extend(doubt.cloned());
                match outcome {
                    Ok(written) => {
                        if verdict.as_ref().is_ok_and(|going_well| *going_well) {
                            self.refusals.accept(effect);
                        }
                        let own = written.filter(|item| item.metadata().uid == self.subject.uid);
                        own.into_iter().for_each(|own| version.clone_from(&own.metadata().resource_version));
                    }
                    Err(setback) => verdict = verdict.and(self.note(effect, setback).map(|()| false)),
                }
            }
            if !verdict? {
                return Ok(None);
            }
        }
        Ok(Some(version))
    }

    fn note(&mut self, effect: &Effect, setback: Setback) -> Result<(), ApiError> {
        match setback {
            Setback::News => {}
            Setback::Refused { message, held_by } => self.refusals.refuse(effect, message, held_by, self.context.now()),
            Setback::Failed(error) => {
                self.in_doubt.extend(effect.written().cloned());
                return Err(error);
            }
        }
        Ok(())
    }

    /// Also returns the effect's object, if a list has made the answer doubtful.
    async fn perform_beside_lists<'e>(
        &self,
        effect: &'e Effect,
    ) -> (Result<Option<Item>, Setback>, Option<&'e ObjectRef>) {
        let target = if let Effect::ConfirmAbsent(target) = effect { Some(target) } else { effect.written() };
        let Some(target) = target else { return (self.perform(effect).await, None) };
        let (outcome, met_list) = self.context.cache.beside_lists(&target.kind, self.perform(effect)).await;
        (outcome, met_list.then_some(target))
    }

    async fn perform(&self, effect: &Effect) -> Result<Option<Item>, Setback> {
        let Context { api, cache, .. } = self.context;
        let (target, written) = match effect {
            Effect::Event(event) => {
                self.context.report(self.kind, self.subject, event.clone());
                return Ok(None);
            }
            Effect::ConfirmAbsent(target) => {
                let found = api.find(target).await.map_err(Setback::Failed)?;
                let is_news =
                    found.and_then(|json| cache.learn(&target.kind, &json)).is_some_and(|(_, is_news)| is_news);
                return if is_news { Err(Setback::News) } else { Ok(None) };
            }
            Effect::Delete { target, uid, foreground } => {
                match api.delete(target, uid, *foreground).await {
                    Ok(()) => cache.mark_deleting(target, uid, self.context.now()),
                    Err(error) if error.code == 404 => cache.forget(target, uid),
                    Err(error) => return Err(self.classify(target, error)),
                }
                return Ok(None);
            }
            Effect::Create(draft) => {
                // A name may stay taken for good, as when a user provides the Secret. A read can tell that.
                let was_taken = self.refusals.of(effect).is_some_and(|refusal| refusal.held_by.is_some());
                if was_taken && let Some(clash) = self.clash(&draft.target).await {
                    return Err(clash);
                }
                match api.create(&draft.target, &draft.body).await {
                    Err(error) if error.code == 409 => {
                        return Err(self.clash(&draft.target).await.unwrap_or(Setback::Failed(error)));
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

    fn classify(&self, target: &ObjectRef, error: ApiError) -> Setback {
        // Nothing may follow a failed write to the subject itself, so there is nothing to work around.
        let is_own = target.kind == *self.kind && target.name == self.subject.name;
        match error.is_refusal() && !is_own {
            true => Setback::Refused { message: format!("Cannot write {target}: {error}"), held_by: None },
            false => Setback::Failed(error),
        }
    }

    /// `None` unless the name is taken: by an earlier write of ours, or by someone else.
    async fn clash(&self, target: &ObjectRef) -> Option<Setback> {
        let (holder, is_news) = match self.context.api.find(target).await {
            Ok(found) => self.context.cache.learn(&target.kind, &found?)?,
            Err(error) => return Some(Setback::Failed(error)),
        };
        let holder = holder.metadata();
        let controller = holder.controller();
        if holder.owner_references.iter().any(|owner| owner.uid == self.subject.uid) {
            let hidden = format!("{target} exists, but has lost the labels by which the operator finds it");
            let is_seen = is_news || self.context.cache.get(target).is_some();
            return Some(if is_seen { Setback::News } else { Setback::Refused { message: hidden, held_by: None } });
        }
        let whose = controller.map_or("someone else".to_owned(), |owner| format!("{} {}", owner.kind, owner.name));
        let held_by = Some(controller.map(|owner| owner.kind.clone()).unwrap_or_default());
        Some(Setback::Refused { message: format!("{target} already exists, and belongs to {whose}"), held_by })
    }

    pub async fn set_status(
        &mut self,
        version: &str,
        status: &(impl Serialize + Sync),
    ) -> Result<Option<Item>, ApiError> {
        let target = self.kind.named(&self.subject.namespace, &self.subject.name);
        let Context { api, cache, .. } = self.context;
        let (written, met_list) = cache.beside_lists(self.kind, api.set_status(&target, version, status)).await;
        if met_list || written.as_ref().is_err_and(|error| error.code != 409) {
            self.in_doubt.push(target);
        }
        Ok(cache.learn(self.kind, &written?).map(|(item, _)| item))
    }
}

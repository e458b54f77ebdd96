//! Turns one effect of a decision into requests, and teaches the cache what the API server answers.

use rayprism_api::planned::PlannedBy;
use rayprism_api::{Json, Kind, Meta, ObjectRef, keys};
use rayprism_core::{Draft, Effect, FailedWrite, FailedWrites, WriteError};
use serde_json::json;

use super::applier::Applier;
use super::field_owners;
use super::writes::Writes;
use crate::kube::cache::{Cache, Item};
use crate::kube::{Api, ApiError, Patch, Result};
use crate::pool_inputs;

/// The handover of an object's fields fails if someone else has just written the object, as its controller often does.
const MAX_HANDOVERS: usize = 4;

/// Why the rest of a decision no longer holds.
pub(super) enum EffectError {
    /// The cache has learnt something that the decision did not know.
    Stale,
    /// The write has failed in a way that the next decision can report and wait out.
    Rejected { cause: WriteError, message: String },
    /// The request has failed, and so does the reconcile.
    Api(ApiError),
}

/// How one effect went.
pub(super) struct Performed {
    /// On success this holds the object as it was written, if the effect created or patched one.
    pub result: Result<Option<Item>, EffectError>,
    /// This names the effect's object if a list of its kind ran meanwhile, and so may have outdated the answer.
    pub outdated: Option<ObjectRef>,
}

/// Performs the effects of one resource. It only borrows, so that several effects can run side by side.
pub(super) struct Performer<'a> {
    pub applier: &'a Applier,
    /// The resource that is reconciled.
    pub resource_ref: &'a ObjectRef,
    /// That resource's metadata.
    pub resource: &'a Meta,
    pub writes: &'a Writes,
    pub failed_writes: &'a FailedWrites,
}

impl Performer<'_> {
    /// Performs one effect, and notes whether a list of its object's kind ran at the same time.
    pub async fn perform(&self, effect: &Effect) -> Performed {
        let touched = match effect {
            Effect::ConfirmAbsent(target) => Some(target),
            _ => effect.written(),
        };
        let Some(target) = touched else {
            let result = self.send(effect).await;
            return Performed { result, outdated: None };
        };
        let (result, overlapped_list) = self.cache().run_noting_lists(&target.kind, self.send(effect)).await;
        let outdated = if overlapped_list { Some(target.clone()) } else { None };
        Performed { result, outdated }
    }

    /// Makes the effect's requests, or queues its event. Only a create, an apply or a patch returns an object.
    async fn send(&self, effect: &Effect) -> Result<Option<Item>, EffectError> {
        match effect {
            Effect::Create(draft) => {
                let last_failure = self.failed_writes.of(effect);
                return self.create(draft, last_failure).await;
            }
            Effect::Apply(draft) => return self.apply(draft).await,
            Effect::Patch(draft) => return self.patch(draft).await,
            Effect::Delete {
                target,
                uid,
                foreground,
            } => {
                let answer = self.api().delete(target, uid, *foreground).await;
                self.learn_deletion(target, uid, answer)?;
            }
            Effect::DeleteUnchanged { target, uid, version } => {
                let answer = self.api().delete_unchanged(target, version).await;
                self.learn_deletion(target, uid, answer)?;
            }
            Effect::ConfirmAbsent(target) => self.confirm_absent(target).await?,
            Effect::ConfirmInputs { versions, .. } => {
                let confirmed = pool_inputs::confirm(self.api(), versions).await;
                confirmed.map_err(|(cause, message)| EffectError::Rejected { cause, message })?;
            }
            Effect::Event(event) => {
                let recorder = &self.applier.recorder;
                recorder.record(&self.resource_ref.kind, self.resource, event.clone());
            }
        }
        Ok(None)
    }

    /// Creates the object, and puts the answer into the cache. If the name is taken, the error says by whom.
    async fn create(&self, draft: &Draft, last_failure: Option<&FailedWrite>) -> Result<Option<Item>, EffectError> {
        // A name may stay taken for good, as when a user provides the Secret. So a read comes first, which spares a
        // write that would fail again.
        if last_failure.is_some_and(FailedWrite::is_name_taken) {
            self.check_name_is_free(draft).await?;
        }
        match self.api().create(&draft.target, &draft.body).await {
            Err(error) if error.is_conflict() => {
                self.check_name_is_free(draft).await?;
                // The name is free again, so the conflict is passed on and the reconcile is repeated.
                Err(EffectError::Api(error))
            }
            answer => self.learn_write(&draft.target, answer),
        }
    }

    async fn patch(&self, draft: &Draft) -> Result<Option<Item>, EffectError> {
        let answer = self.api().patch(&draft.target, Patch::Merge, &draft.body).await;
        self.learn_write(&draft.target, answer)
    }

    async fn apply(&self, draft: &Draft) -> Result<Option<Item>, EffectError> {
        let answer = self.apply_whole(draft).await;
        self.learn_write(&draft.target, answer)
    }

    /// Applies the draft. If that leaves fields which the object was created with and the draft lacks, this hands them
    /// over to the apply, and applies the draft again.
    async fn apply_whole(&self, Draft { target, body }: &Draft) -> Result<Json> {
        let mut applied = self.api().patch(target, Patch::Apply, body).await?;
        for _ in 0..MAX_HANDOVERS {
            let Some(handover) = field_owners::handover(&target.kind, &applied.value()) else {
                break;
            };
            match self.api().patch(target, Patch::Merge, &handover).await {
                Err(error) if error.is_permanent() => return Err(error),
                // The next answer shows whether the handover was made.
                _ => applied = self.api().patch(target, Patch::Apply, body).await?,
            }
        }
        Ok(applied)
    }

    /// Reads an object live that the decision took for absent, since the cache may lag.
    ///
    /// It succeeds if the object does not exist, or is not the one that the decision means. It fails with `Stale` if
    /// the decision may have overlooked the object. An object that the cache does not keep goes to `restore_label`.
    async fn confirm_absent(&self, target: &ObjectRef) -> Result<(), EffectError> {
        let Some((found, is_new)) = self.read(target).await? else {
            return Ok(());
        };
        if is_new {
            return Err(EffectError::Stale);
        }
        let found = found.metadata();
        if self.cache().get(target).is_none() {
            return self.restore_label(target, found).await;
        }
        // The cache may have got the object since the decision. If the next decision knows this version and still
        // asks, then this is not the object that it means.
        let was_found_before = self.writes.record_found(target, &found.resource_version);
        if was_found_before {
            Ok(())
        } else {
            Err(EffectError::Stale)
        }
    }

    /// Puts back the label by which an object is watched, and then fails with `Stale`, so that the decision is made
    /// again. An object that has lost that label still runs, and must not be taken for gone.
    ///
    /// It does nothing, and succeeds, if the object has the label. So it does unless the object is a RayCluster's, or
    /// else the reconciled resource controls it and is a RayJob or has it for a supervisor.
    async fn restore_label(&self, target: &ObjectRef, unwatched: &Meta) -> Result<(), EffectError> {
        let Some(owner) = unwatched.controller() else {
            return Ok(());
        };
        let is_ours = owner.uid == self.resource.uid;
        let (key, value) = match owner.kind.as_str() {
            // A cluster's own label would make a supervisor's Pod look like one of its nodes.
            kind if is_ours && PlannedBy::is_supervisors(unwatched) => (keys::ORIGIN_KIND, kind),
            "RayCluster" => (keys::CLUSTER, owner.name.as_str()),
            "RayJob" if is_ours => (keys::ORIGIN_KIND, "RayJob"),
            _ => return Ok(()),
        };
        if unwatched.labels.contains_key(key) {
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": unwatched.uid, "labels": {key: value}}});
        let answer = self.api().patch(target, Patch::Merge, &patch).await;
        let restored = answer.map_err(EffectError::Api)?;
        self.cache().learn(&target.kind, &restored);
        Err(EffectError::Stale)
    }

    /// Reads the object live, and fails if it exists. If it is the one that the draft means and the cache now has it,
    /// the error is `Stale`. Otherwise the write counts as rejected.
    async fn check_name_is_free(&self, draft: &Draft) -> Result<(), EffectError> {
        let target = &draft.target;
        let Some((holder, is_new)) = self.read(target).await? else {
            return Ok(());
        };
        let holder = holder.metadata();
        let mut owners = holder.owner_references.iter();
        let is_ours = owners.any(|owner| owner.uid == self.resource.uid);
        if !is_ours {
            return Err(name_taken(target, holder));
        }
        // The next decision would overlook such an object again, and so repeat the create without a pause.
        if let Some(maker) = other_maker(draft, holder) {
            return Err(EffectError::Rejected {
                cause: WriteError::NameTaken(String::new()),
                message: format!("{target} already exists, and belongs to {maker}"),
            });
        }
        if is_new || self.cache().get(target).is_some() {
            return Err(EffectError::Stale);
        }
        Err(EffectError::Rejected {
            cause: WriteError::Forbidden,
            message: format!("{target} exists, but has lost the labels by which the operator finds it"),
        })
    }

    /// Reads an object live, and offers it to the cache. Returns it with whether the cache has changed, or `None` if it
    /// does not exist or cannot be parsed.
    async fn read(&self, target: &ObjectRef) -> Result<Option<(Item, bool)>, EffectError> {
        let found = self.api().find(target).await.map_err(EffectError::Api)?;
        Ok(found.and_then(|json| self.cache().learn(&target.kind, &json)))
    }

    /// Offers the answer to a write to the cache and returns the object, or classifies the error.
    fn learn_write(&self, target: &ObjectRef, answer: Result<Json>) -> Result<Option<Item>, EffectError> {
        let written = answer.map_err(|error| self.classify(target, error))?;
        let learnt = self.cache().learn(&target.kind, &written);
        Ok(learnt.map(|(item, _is_new)| item))
    }

    /// Tells the cache that the object is being deleted, or is gone. A 404 counts as success.
    fn learn_deletion(&self, target: &ObjectRef, uid: &str, answer: Result<()>) -> Result<(), EffectError> {
        match answer {
            Ok(()) => self.cache().mark_deleting(target, uid, self.applier.clock.now()),
            Err(error) if error.is_not_found() => self.cache().forget(target, uid),
            Err(error) => return Err(self.classify(target, error)),
        }
        Ok(())
    }

    /// Sorts the errors that the next decision can report from those that fail the reconcile.
    fn classify(&self, target: &ObjectRef, error: ApiError) -> EffectError {
        let cause = match error.code {
            // The resource itself is gone, so there is nowhere to report anything.
            404 if target == self.resource_ref => return EffectError::Api(error),
            413 | 422 => WriteError::Invalid,
            429 | 500.. => WriteError::Unavailable,
            _ if error.is_permanent() => WriteError::Forbidden,
            _ => return EffectError::Api(error),
        };
        let message = format!("Cannot write {target}: {error}");
        EffectError::Rejected { cause, message }
    }

    fn api(&self) -> &dyn Api {
        &*self.applier.client.api
    }

    fn cache(&self) -> &Cache {
        &self.applier.client.cache
    }
}

/// Returns who has made the `holder` of the draft's name for the same resource, if that is not who wants the draft.
fn other_maker(draft: &Draft, holder: &Meta) -> Option<String> {
    let wanted: Meta = serde_json::from_value(draft.body["metadata"].clone()).ok()?;
    let policy = PlannedBy::of(holder).policy;
    let is_planned = |object: &Meta| object.annotations.contains_key(keys::PLANNED);
    // Only this annotation tells a mode's RayCluster from the job's own.
    let is_other_cluster = draft.target.kind == Kind::RAY_CLUSTER && is_planned(&wanted) != is_planned(holder);
    if policy == PlannedBy::of(&wanted).policy && !is_other_cluster {
        return None;
    }
    if policy.is_empty() {
        Some("the workload itself or its mode".to_owned())
    } else {
        Some(format!("RayPolicy {policy}"))
    }
}

/// Returns the error for a name that someone else's object holds.
fn name_taken(target: &ObjectRef, holder: &Meta) -> EffectError {
    let Some(owner) = holder.controller() else {
        return EffectError::Rejected {
            cause: WriteError::NameTaken(String::new()),
            message: format!("{target} already exists, and belongs to someone else"),
        };
    };
    EffectError::Rejected {
        cause: WriteError::NameTaken(owner.kind.clone()),
        message: format!("{target} already exists, and belongs to {} {}", owner.kind, owner.name),
    }
}

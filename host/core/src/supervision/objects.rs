//! A supervisor's objects: what has become of them, and making them as it asks.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayprism_api::guest::{Fault, ObjectPolicy};
use rayprism_api::job::RecordedObject;
use rayprism_api::planned::PlannedBy;
use rayprism_api::policy::PolicyGuest;
use rayprism_api::supervision::{GuestRecord, Lifetime, ObjectView, ObjectViewState, Supervised, WantedObject};
use rayprism_api::{Json, Kind, Object, ObjectRef};

use super::supervisor::Turn;
use crate::actions::Actions;
use crate::decision::Draft;
use crate::guest_objects::{self, MAX_OBJECTS, Owner};
use crate::policy::{LastReview, Workload};

/// The objects that exist for one supervisor.
pub(super) struct Objects<'a> {
    turn: Turn<'a>,
    owner_kind: Kind,
    current: Vec<Arc<Object>>,
    /// These belong to an attempt that is over.
    outdated: Vec<Arc<Object>>,
}

impl<'a> Objects<'a> {
    /// A policy that is not enforced has none, and must not start a watch.
    pub fn find(turn: Turn<'a>, guest: &dyn PolicyGuest) -> Self {
        let Turn { scene, round, policy } = turn;
        let mut objects = Self {
            turn,
            owner_kind: scene.kind.kind(),
            current: Vec::new(),
            outdated: Vec::new(),
        };
        let kinds = guest.descriptor().extensions.needs.creates.iter();
        for kind in kinds.filter(|kind| policy.is_enforced() && policy.spec.allowed_kinds.contains(kind)) {
            for object in scene.world.owned(kind, scene.metadata) {
                let planned_by = PlannedBy::of(&object.metadata);
                if planned_by.policy != policy.name || !object.metadata.is_controlled_by(scene.metadata) {
                    continue;
                }
                if planned_by.is_lasting || Some(planned_by.attempt) == round.objects.attempt {
                    objects.current.push(object);
                } else {
                    objects.outdated.push(object);
                }
            }
        }
        objects
    }

    /// Adds the objects that exist to the guest's entry, and deletes the outdated ones. Returns what the guest is told
    /// of each object that it has `planned` or had. One that is recorded and not in the cache is gone, which a live
    /// read must confirm.
    pub fn track(&self, entry: &mut GuestRecord, planned: &[ObjectRef], actions: &mut Actions) -> Vec<ObjectView> {
        for object in &self.outdated {
            guest_objects::delete(actions, object, &object.kind.kind);
        }
        self.record_existing(entry);

        // Each of these three loops overrules the one before.
        let mut states = BTreeMap::new();
        for target in planned {
            let state = match actions.refusal_of(target) {
                Some(error) => ObjectViewState::Refused { error },
                None => ObjectViewState::Pending,
            };
            states.insert(target.clone(), state);
        }
        for object in recorded(entry) {
            states.insert(self.named(&object.kind, &object.name), ObjectViewState::Gone);
        }
        for object in &self.current {
            let shown = Json::of(object);
            states.insert(object.reference(), ObjectViewState::Live { object: shown });
        }

        let mut views = Vec::new();
        for (target, state) in states {
            if state == ObjectViewState::Gone {
                actions.confirm_absent(target.clone());
            }
            let ObjectRef { kind, name, .. } = target;
            views.push(ObjectView { kind, name, state });
        }
        views
    }

    fn record_existing(&self, entry: &mut GuestRecord) {
        let attempt = self.turn.round.objects.attempt.unwrap_or_default();
        if entry.objects_attempt != attempt {
            entry.attempt_objects.clear();
            entry.objects_attempt = 0;
        }
        for object in &self.current {
            if has_existed(entry, &object.reference()) {
                continue;
            }
            let seen = RecordedObject {
                kind: object.kind.clone(),
                name: object.metadata.name.clone(),
            };
            if PlannedBy::of(&object.metadata).is_lasting {
                entry.lasting_objects.push(seen);
            } else {
                entry.attempt_objects.push(seen);
                entry.objects_attempt = attempt;
            }
        }
    }

    /// Makes the checks of an answer's objects that need the workload's history.
    pub fn check(&self, entry: &GuestRecord, wanted: &[WantedObject]) -> Result<(), Fault> {
        let mut total = recorded(entry).count();
        for (target, object) in self.with_targets(wanted) {
            if object.policy == ObjectPolicy::Delete {
                continue;
            }
            self.owner().check_depth(&target).map_err(Fault::BadAnswer)?;
            if !has_existed(entry, &target) {
                total += 1;
            }
        }
        if total > MAX_OBJECTS {
            return Err(Fault::BadAnswer(format!("it may have {MAX_OBJECTS} objects in all")));
        }
        Ok(())
    }

    /// Writes and deletes the answer's objects, as far as the moment and the policies allow. Returns those that it
    /// wants to exist. A write that fails gets a warning, and shows in a later view.
    pub fn apply(
        &self,
        entry: &GuestRecord,
        wanted: &[WantedObject],
        review: &mut LastReview,
        actions: &mut Actions,
    ) -> Vec<ObjectRef> {
        let mut planned = Vec::new();
        let mut due = Vec::new();
        for (target, object) in self.with_targets(wanted) {
            let live = self.live(&target);
            if object.policy == ObjectPolicy::Delete {
                if let Some(live) = live {
                    guest_objects::delete(actions, live, &target.kind.kind);
                }
                continue;
            }
            // The object of an earlier attempt may still have the name.
            let is_name_free = self.outdated.iter().all(|outdated| outdated.reference() != target);
            if is_name_free && let Some(planned_by) = self.planned_by(object.lasts) {
                let draft = || self.owner().draft(&target, object.policy, &object.object, planned_by);
                let has_existed = has_existed(entry, &target);
                due.extend(guest_objects::draft_if_due(
                    actions,
                    object.policy,
                    live,
                    has_existed,
                    draft,
                ));
            }
            planned.push(target);
        }
        if self.pass_gate(&mut due, review, actions) {
            for draft in due {
                let live = self.live(&draft.target);
                let noun = draft.target.kind.kind.clone();
                _ = guest_objects::write(actions, draft, live, &noun);
            }
        }
        planned
    }

    /// Returns what marks an object with that lifetime as this supervisor's, or `None` if none may be written now.
    fn planned_by(&self, lifetime: Lifetime) -> Option<PlannedBy> {
        let Turn { scene, round, policy } = self.turn;
        if !round.objects.may_write {
            return None;
        }
        let is_lasting = lifetime == Lifetime::Job || scene.kind != Supervised::RayJob;
        Some(PlannedBy {
            policy: policy.name.clone(),
            is_lasting,
            attempt: if is_lasting { 0 } else { round.objects.attempt? },
            depth: 0,
        })
    }

    /// Returns whether the policies let these objects' Pods run, and puts their mutations into the objects.
    fn pass_gate(&self, objects: &mut [Draft], review: &mut LastReview, actions: &mut Actions) -> bool {
        let Turn { scene, round, .. } = self.turn;
        let templates = guest_objects::templates(objects);
        if templates.is_empty() {
            *review = LastReview::default();
            return true;
        }
        let checked = scene.gate.check(review, actions, || Workload {
            templates,
            should_warn_author: false,
            ..(round.objects.workload)()
        });
        if let Err(hold) = &checked.permission {
            hold.warn(actions);
            return false;
        }
        if let Some(review) = &checked.review {
            guest_objects::put_back_templates(review, objects);
        }
        true
    }

    fn owner(&self) -> Owner<'_> {
        Owner {
            kind: &self.owner_kind,
            metadata: self.turn.scene.metadata,
        }
    }

    fn named(&self, kind: &Kind, name: &str) -> ObjectRef {
        kind.named(&self.turn.scene.metadata.namespace, name)
    }

    fn with_targets<'w>(&self, wanted: &'w [WantedObject]) -> Vec<(ObjectRef, &'w WantedObject)> {
        let with_target = |object: &'w WantedObject| Some((self.owner().target_of(&object.object)?, object));
        wanted.iter().filter_map(with_target).collect()
    }

    fn live(&self, target: &ObjectRef) -> Option<&Object> {
        let mut current = self.current.iter().map(Arc::as_ref);
        current.find(|object| object.reference() == *target)
    }
}

fn recorded(entry: &GuestRecord) -> impl Iterator<Item = &RecordedObject> {
    entry.lasting_objects.iter().chain(&entry.attempt_objects)
}

fn has_existed(entry: &GuestRecord, target: &ObjectRef) -> bool {
    recorded(entry).any(|object| object.is(target))
}

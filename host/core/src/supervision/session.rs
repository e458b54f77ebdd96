//! One decision's supervision: the record as it should become, and the memory for the next decision.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use rayprism_api::supervision::{GuestRecord, Part, RecordedCall, Requests, SupervisionRecord};
use rayprism_api::{Json, Violation, keys};
use serde_json::Value;

use super::memory::Memory;
use super::scene::Scene;
use super::stored::{self, Condition, Stored};
use super::tasks::{ActivityTask, Tasks};
use super::{calls, entry};
use crate::actions::Actions;
use crate::time::after;

/// All of an object's annotations may have 256 KiB, and the record's quotes are escaped in each write.
const MAX_RECORD_BYTES: usize = 128 << 10;
/// How long a workload that is being deleted waits for its calls.
const DELETION_WAIT: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Supervision {
    pub record: SupervisionRecord,
    pub(super) memory: Memory,
    stored: Stored,
    /// Whether the supervisors have been called in this decision.
    pub has_held_round: bool,
    /// Whether that round lacked a policy that is still loading.
    pub is_incomplete: bool,
}

impl Supervision {
    /// Starts from the stored record, with the answers that its calls have got meanwhile.
    pub fn open(scene: &Scene, stored: &Stored, mut memory: Memory, actions: &mut Actions) -> Self {
        match stored.condition {
            Condition::Intact(annotation_hash) => memory.trusted.remember(annotation_hash, stored.record.clone()),
            Condition::Edited => actions.warn("SupervisionRecordEdited", edit_warning(&memory)),
            Condition::Absent | Condition::Copied | Condition::Unverifiable(_) => {}
        }
        memory
            .supervisors
            .retain(|name, _| scene.gate.selection.policies.iter().any(|policy| policy.name == *name));

        let mut record = SupervisionRecord::clone(&stored.record);
        memory.tasks = Tasks {
            calls: calls::advance(scene, &mut record, &mut memory.tries, actions),
            ..Tasks::default()
        };
        Self {
            record,
            memory,
            stored: stored.clone(),
            has_held_round: false,
            is_incomplete: false,
        }
    }

    /// Fails with the reason if the stored record cannot be trusted for now, so that no guest may be shown it.
    pub fn check_readable(&self) -> Result<(), String> {
        match &self.stored.condition {
            Condition::Unverifiable(cause) => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    /// Fails with the reason if the record cannot be changed for now.
    pub fn check_writable(&self, scene: &Scene) -> Result<(), String> {
        self.check_readable()?;
        scene.world.seal("").map(drop)
    }

    /// Returns a copy of the guest's entry, which is empty if it has saved nothing.
    pub fn entry(&self, guest: &str) -> GuestRecord {
        self.record.guests.get(guest).cloned().unwrap_or_default()
    }

    /// Returns what `entry` would be after the guest's requests, or the limit that they would pass.
    pub fn entry_after(
        &self,
        scene: &Scene,
        guest: &str,
        entry: &GuestRecord,
        requests: Requests,
    ) -> Result<GuestRecord, Violation> {
        let changed = entry::with_requests(entry, requests, scene.now)?;
        if changed == *entry {
            return Ok(changed);
        }
        let others = self.record.guests.iter().filter(|(key, _)| *key != guest);
        let entries: Vec<_> = others.map(|(_, entry)| entry).chain([&changed]).collect();
        if Json::of(&entries).text().len() > MAX_RECORD_BYTES {
            let message = "the workload's guests would have saved more than 128 KiB together";
            return Err(Violation::new("", message));
        }
        Ok(changed)
    }

    /// Replaces the guest's entry. An empty one is left out, so that a guest which saves nothing costs no write.
    pub fn set_entry(&mut self, guest: &str, entry: GuestRecord) {
        if entry == GuestRecord::default() {
            self.record.guests.remove(guest);
        } else {
            self.record.guests.insert(guest.to_owned(), entry);
        }
    }

    pub fn has_pending_calls(&self) -> bool {
        let mut calls = self.record.guests.values().flat_map(|entry| &entry.calls);
        calls.any(RecordedCall::is_pending)
    }

    /// Returns whether a call is under way, or may follow once the policies have loaded.
    pub fn is_busy(&self) -> bool {
        self.has_pending_calls() || self.is_incomplete
    }

    /// Returns whether the workload must not vanish at once when it is deleted: it has a call under way, or a
    /// supervisor that may want to make a last one. While the policies load, one that has the finalizer keeps it.
    pub fn needs_finalizer(&self, scene: &Scene) -> bool {
        let may_call = scene
            .supervisors()
            .any(|policy| policy.is_enforced() && policy.makes_calls());
        let is_undecided = self.is_incomplete && scene.metadata.has_finalizer(keys::CALLS_FINALIZER);
        self.has_pending_calls() || is_undecided || (may_call && self.has_held_round)
    }

    /// Returns whether a workload that is being deleted must still wait for its calls. The time counts from when this
    /// process first waited, or one that was down for a while would never send them at all.
    pub fn delays_deletion(&mut self, scene: &Scene, actions: &mut Actions) -> bool {
        if !self.is_busy() {
            return false;
        }
        let since = *self.memory.delaying_deletion_since.get_or_insert(scene.now);
        if !actions.elapsed_or_requeue(after(since, DELETION_WAIT)) {
            return true;
        }
        if self.has_pending_calls() {
            actions.warn("CallAbandoned", "It is deleted with a call that has had no answer");
        }
        false
    }

    /// Returns whether nothing but a change to the workload or to its cluster could call for another round.
    pub fn is_at_rest(&self) -> bool {
        !self.is_busy() && !self.memory.is_watching()
    }

    /// Forgets the supervisors, for a workload that they no longer see.
    pub fn dismiss_supervisors(&mut self) {
        self.memory.supervisors.clear();
    }

    /// Returns what a merge patch must set the annotation to, unless the workload has the record already.
    pub fn changed_annotation(&self, scene: &Scene) -> Option<Value> {
        let is_unchanged = self.record == *self.stored.record;
        match self.stored.condition {
            Condition::Unverifiable(_) => return None,
            Condition::Absent | Condition::Intact(_) if is_unchanged => return None,
            // There is no record to put in the place of the one that does not count.
            _ if self.record == SupervisionRecord::default() => return Some(Value::Null),
            _ => {}
        }
        let record = SupervisionRecord {
            uid: scene.metadata.uid.clone(),
            serial: self.stored.record.serial + 1,
            ..self.record.clone()
        };
        // Whatever changes the record has asked `check_writable` first.
        stored::sealed(&record, scene.world).ok().map(Value::String)
    }

    /// Returns the memory for the next decision, with what the operator is to do until then. `mode_reads_pods` is
    /// whether a job's mode does.
    pub fn finish(mut self, scene: &Scene, mode_reads_pods: bool) -> Memory {
        self.memory.tasks.activity = self.activity_task(scene);
        let reads_pods = |name: &String| {
            let supervisor = scene.supervisors().find(|policy| policy.name == *name);
            supervisor.is_some_and(|policy| policy.reads(Part::Pods))
        };
        self.memory.tasks.reads_pods = mode_reads_pods || self.memory.supervisors.keys().any(reads_pods);
        self.memory
    }

    /// Returns one task for all that the supervisors need of Ray, at the shortest of their intervals.
    fn activity_task(&self, scene: &Scene) -> Option<ActivityTask> {
        let supervisors = self.memory.supervisors.values();
        let wishes: Vec<_> = supervisors
            .filter_map(|supervisor| supervisor.activity.as_ref())
            .collect();
        let every_seconds = wishes.iter().map(|(_, seconds)| *seconds).min()?;
        let parts: BTreeSet<_> = wishes.iter().flat_map(|(parts, _)| parts).copied().collect();
        let (dashboard, subject) = scene.activity_source()?;
        Some(ActivityTask {
            dashboard,
            subject,
            parts,
            every_seconds,
        })
    }
}

fn edit_warning(memory: &Memory) -> String {
    let consequence = match memory.trusted.latest() {
        Some(_) => "the edit is undone",
        None => "its guests start afresh",
    };
    format!(
        "The annotation {} is the operator's, so {consequence}",
        keys::SUPERVISION
    )
}

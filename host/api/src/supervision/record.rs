//! The supervision record: what a workload's guests have saved and chosen.
//!
//! It is an annotation, because KubeRay's CRDs would prune it from the status. It holds calls that are sent with the
//! admin's credentials, so the operator trusts it only under its seal. This is stored data: add only optional fields.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::actions::RetryKind;
use super::call::{Call, CallAnswer, CallState};
use super::requests::State;
use crate::job::RecordedObject;
use crate::json::Json;
use crate::keys;
use crate::object::{Meta, StringMap};

/// A mode's name follows this in the key of its entry. No RayPolicy's name has a colon.
const MODE_PREFIX: &str = "mode:";

/// The annotation's value.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealedRecord {
    /// A [`SupervisionRecord`]. It stays text, since the seal is of these very bytes.
    pub record: Json,
    #[serde(default)]
    pub seal: String,
}

#[apply(crate::sparse!)]
pub struct SupervisionRecord {
    /// The workload's UID. A copy of the manifest has another, and starts afresh.
    pub uid: String,
    /// This grows with each write, so that an operator which has seen a later record does not go back to this one.
    pub serial: u64,
    /// The key is a RayPolicy's name, or else what [`mode_key`] gives.
    pub guests: BTreeMap<String, GuestRecord>,
    /// The latest of a job's retries that has been under way. The attempt record has its number too, but no seal.
    pub attempt: u32,
    /// The last attempt that a supervisor has ended.
    pub end: Option<RecordedEnd>,
    /// The last retry that a supervisor has decided.
    pub retry: Option<RecordedRetry>,
    pub free_retries: u32,
    /// The patch to the cluster of the latest retry that had one, and before it the patch that it builds on.
    pub patches: Vec<ClusterPatch>,
}

/// What one guest has saved with the workload.
#[apply(crate::sparse!)]
pub struct GuestRecord {
    pub state: State,
    pub outputs: StringMap,
    pub message: String,
    /// Why the guest keeps the next attempt from starting, if it does.
    pub hold: Option<String>,
    /// Oldest first.
    pub calls: Vec<RecordedCall>,
    /// The objects that last as long as the workload, and have been seen to exist.
    pub lasting_objects: Vec<RecordedObject>,
    /// The same for the objects of the attempt `objects_attempt`.
    pub attempt_objects: Vec<RecordedObject>,
    pub objects_attempt: u32,
}

/// A call with neither its request nor an answer has been abandoned.
#[apply(crate::sparse!)]
pub struct RecordedCall {
    pub key: String,
    /// When the guest asked for it.
    pub since: Timestamp,
    /// This is kept only for as long as the call is under way.
    pub request: Option<Call>,
    pub answer: Option<CallAnswer>,
}

#[apply(crate::sparse!)]
pub struct RecordedEnd {
    pub attempt: u32,
    pub policy: String,
    pub cause: String,
    pub message: String,
}

#[apply(crate::sparse!)]
pub struct RecordedRetry {
    /// The attempt that has failed.
    pub attempt: u32,
    /// The cause of its failure. The answer is for no other.
    pub cause: String,
    /// The policy whose answer won.
    pub policy: String,
    pub kind: RetryKind,
    pub not_before: Option<Timestamp>,
    pub message: String,
}

#[apply(crate::sparse!)]
pub struct ClusterPatch {
    /// The first attempt that gets the patch.
    pub from_attempt: u32,
    pub policy: String,
    /// A hash of the `rayClusterSpec` that the job's author had written. The patch is for no other.
    pub spec_hash: String,
    /// A JSON Patch to that spec. It includes the changes of earlier retries.
    pub patch: Json,
}

/// Returns the key of a mode's entry in [`SupervisionRecord::guests`].
pub fn mode_key(mode: &str) -> String {
    format!("{MODE_PREFIX}{mode}")
}

/// Returns the mode's name, if this is the key of a mode's entry.
pub fn mode_of_key(key: &str) -> Option<&str> {
    key.strip_prefix(MODE_PREFIX)
}

/// Returns what a message calls the guest that has this key.
pub fn guest_label(key: &str) -> String {
    match mode_of_key(key) {
        Some(mode) => format!("Mode {mode}"),
        None => format!("RayPolicy {key}"),
    }
}

impl SealedRecord {
    /// Reads the workload's annotation. Returns `None` if it is absent or malformed.
    pub fn of(workload: &Meta) -> Option<Self> {
        serde_json::from_str(workload.annotation(keys::SUPERVISION)?).ok()
    }

    /// Returns the record, unless it is malformed or another workload's. This does not check the seal.
    pub fn open(&self, workload: &Meta) -> Option<SupervisionRecord> {
        let record: SupervisionRecord = serde_json::from_str(self.record.text()).ok()?;
        (record.uid == workload.uid).then_some(record)
    }
}

impl SupervisionRecord {
    /// Reads the workload's record without checking its seal, which is good enough to show it.
    pub fn unverified(workload: &Meta) -> Option<Self> {
        SealedRecord::of(workload)?.open(workload)
    }

    /// Returns the highest attempt that this record speaks of as begun. No later attempt may have that number again.
    pub fn last_attempt(&self) -> u32 {
        let retried = self.retry.as_ref().map_or(0, |retry| retry.attempt);
        self.attempt.max(retried)
    }

    /// Returns the outputs of all guests. If two have the same key, the guest whose name sorts last wins.
    pub fn outputs(&self) -> StringMap {
        self.guests.values().flat_map(|guest| guest.outputs.clone()).collect()
    }
}

impl GuestRecord {
    pub fn call_states(&self) -> BTreeMap<String, CallState> {
        self.calls.iter().map(|call| (call.key.clone(), call.state())).collect()
    }
}

impl RecordedCall {
    pub fn is_pending(&self) -> bool {
        self.request.is_some()
    }

    pub fn state(&self) -> CallState {
        match &self.answer {
            Some(answer) => CallState::Answered(answer.clone()),
            None if self.is_pending() => CallState::Pending,
            None => CallState::Abandoned,
        }
    }
}

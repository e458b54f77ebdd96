//! What one decision's supervision tells the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::ObjectRef;
use rayprism_api::supervision::{Actions, CallAnswer, GuestRecord, Lookup, Part, SupervisionRecord};

use super::tasks::{ActivityReport, CallId, Tasks};
use crate::backoff::Backoff;
use crate::ongoing_fault::OngoingFault;
use crate::policy::{LastReview, PolicyFailure};
use crate::remembered::Remembered;

/// A restart loses this. That costs calls of guests, and may send an HTTP call a second time.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// What the latest decision asks of the operator.
    pub tasks: Tasks,
    /// The operator sets this before each decision.
    pub activity: Option<ActivityReport>,
    /// Whether the decision only shows what would happen, and so calls no supervisor.
    pub(super) is_preview: bool,
    /// The last record whose seal has held, by a fingerprint of its annotation.
    pub(super) trusted: Remembered<Arc<SupervisionRecord>>,
    /// By the policy's name.
    pub(super) supervisors: BTreeMap<String, SupervisorMemory>,
    /// What has come of each call that the stored record still has as pending.
    pub(super) tries: BTreeMap<CallId, Tries>,
    pub(super) delaying_deletion_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SupervisorMemory {
    /// The actions for the last view.
    pub answer: Remembered<Answered>,
    pub lookups: Vec<Lookup>,
    pub fault: Option<OngoingFault>,
    pub restlessness: Restlessness,
    /// The objects that the last answer wanted to exist.
    pub planned: Vec<ObjectRef>,
    /// What the policies have said of those objects' Pods.
    pub review: LastReview,
    /// The parts of Ray's activity that the guest needs, and how many seconds may pass between two answers.
    pub activity: Option<(Vec<Part>, u32)>,
    /// A policy that is not enforced saves nothing with the workload, and has its state here instead.
    pub unsaved: GuestRecord,
    /// What such a policy would have done about the last retry. No later view leads to that answer again.
    pub would_retry: Option<String>,
    pub failures: Vec<PolicyFailure>,
}

#[derive(Clone, Debug)]
pub(super) struct Answered {
    pub actions: Arc<Actions>,
    /// When the answer expires.
    pub wake_at: Option<Timestamp>,
}

/// How often in a row a guest has asked for another write, while nothing else changed in its view.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Restlessness {
    /// A fingerprint of the rest of the view.
    pub surroundings: u64,
    pub changes: u32,
    /// A fingerprint of the objects in its last answer.
    pub objects: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tries {
    pub backoff: Backoff,
    pub last_error: String,
    /// This is set once the call is done.
    pub answer: Option<CallAnswer>,
}

impl Memory {
    /// Returns the memory for a decision that is only shown, and never carried out.
    pub fn for_preview() -> Self {
        Self {
            is_preview: true,
            ..Self::default()
        }
    }

    /// Takes in what has come of sending a call once: the endpoint's answer, or why there was none.
    pub fn record_call(&mut self, id: CallId, outcome: Result<CallAnswer, String>, now: Timestamp) {
        let tries = self.tries.entry(id).or_default();
        tries.last_error = match outcome {
            Ok(answer) if answer.is_worth_retrying() => format!("it answered with the status {}", answer.status),
            Ok(answer) => {
                tries.answer = Some(answer);
                return;
            }
            Err(error) => error,
        };
        tries.backoff.fail(now);
    }

    /// Returns the supervisors' faults, and what those that are not enforced would have done.
    pub fn policy_failures(&self) -> impl Iterator<Item = &PolicyFailure> {
        self.supervisors.values().flat_map(|supervisor| &supervisor.failures)
    }

    /// Returns whether anything but the workload and its cluster could lead to another call of a supervisor.
    pub(crate) fn is_watching(&self) -> bool {
        self.supervisors
            .values()
            .any(|supervisor| !supervisor.lookups.is_empty() || !supervisor.planned.is_empty())
    }
}

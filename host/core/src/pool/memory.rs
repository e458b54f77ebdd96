//! What one decision about a RayClusterPool tells the next.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::ObjectRef;
use rayprism_api::policy::Mutation;

use super::inputs::Inputs;
use crate::actions::Pacing;
use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::policy::{LastReview, PolicyFailure};

/// A restart loses this, so nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    pub inputs: Inputs,
    pub(super) room: RoomMemory,
    pub(super) review: LastReview,
    /// Since when each cluster that was ready once has not been, by its UID.
    pub(super) unready_since: BTreeMap<String, Timestamp>,
    /// This is set from when a cluster fails until one becomes ready.
    pub(super) failing: Option<Failing>,
}

/// The pool's clusters keep failing, and so it starts fewer.
#[derive(Clone, Debug, Default)]
pub(super) struct Failing {
    pub backoff: Backoff,
    /// What went wrong last.
    pub cause: Cause,
}

/// How long others have waited for room. After a restart the waits begin again.
#[derive(Clone, Debug, Default)]
pub(super) struct RoomMemory {
    /// Since when each cluster has been taken, or each batch Job has had no Pod.
    pub first_seen: BTreeMap<ObjectRef, Timestamp>,
    pub shortage: Option<OngoingShortage>,
}

/// A time in which others wait for room, or did a moment ago. The pool gives up ready clusters in rounds.
#[derive(Clone, Debug)]
pub(super) struct OngoingShortage {
    /// Who was last seen waiting, in words for the status.
    pub cause: String,
    /// The earliest time at which more ready clusters are given up.
    pub next_round: Timestamp,
    /// How many ready clusters the next round gives up. It doubles, so that a large pool empties in a few rounds.
    pub batch: usize,
    /// Since when nobody has waited. This is `None` while somebody does.
    pub calm_since: Option<Timestamp>,
}

impl Memory {
    /// Returns the memory for a decision that has no API server to ask.
    pub(crate) fn offline() -> Self {
        Self {
            inputs: Inputs {
                is_offline: true,
                ..Inputs::default()
            },
            ..Self::default()
        }
    }

    /// Returns what the policies have against the pool.
    pub fn policy_failures(&self) -> &[PolicyFailure] {
        self.review.policy_failures()
    }

    /// Returns what the policies change in the pool's clusters.
    pub fn mutations(&self) -> &[Mutation] {
        self.review.mutations()
    }
}

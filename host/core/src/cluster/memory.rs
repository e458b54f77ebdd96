//! What one decision about a RayCluster tells the next.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::Json;
use rayprism_api::policy::Mutation;
use rayprism_api::tags::Tags;

use crate::actions::Pacing;
use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::policy::{LastReview, PolicyFailure};
use crate::supervision;

/// A restart loses this, so nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    pub supervision: supervision::Memory,
    /// The name of a head that was deleted before any of its containers had started.
    pub head_deleted_before_start: Option<String>,
    /// By group.
    pub(super) crashes: BTreeMap<String, Crashes>,
    pub(super) review: LastReview,
    pub(super) accepted: Option<Accepted>,
}

/// A cluster as it was first seen, or as its policies last accepted it.
#[derive(Clone, Debug)]
pub(super) struct Accepted {
    pub spec: Json,
    /// The labels of its owner, or else its own.
    pub labels: Tags,
}

/// The Pods of one group that died soon after they started.
#[derive(Clone, Debug, Default)]
pub(super) struct Crashes {
    pub backoff: Backoff,
    pub last: Timestamp,
    pub cause: Cause,
}

impl Memory {
    /// Returns the memory for a decision that is only shown, and so calls no supervisor.
    pub fn for_preview() -> Self {
        Self {
            supervision: supervision::Memory::for_preview(),
            ..Self::default()
        }
    }

    /// Returns what the policies have against the cluster.
    pub fn policy_failures(&self) -> impl Iterator<Item = &PolicyFailure> {
        let of_review = self.review.policy_failures().iter();
        of_review.chain(self.supervision.policy_failures())
    }

    /// Returns what the policies change in the cluster's Pods.
    pub fn mutations(&self) -> &[Mutation] {
        self.review.mutations()
    }
}

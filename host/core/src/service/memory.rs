//! What one decision about a RayService tells the next.

use std::collections::BTreeMap;

use rayprism_api::Json;
use rayprism_api::policy::Mutation;

use crate::actions::Pacing;
use crate::policy::{LastReview, PolicyFailure};
use crate::supervision;

/// A restart loses this, so nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    pub supervision: supervision::Memory,
    /// What the policies have said of the spec.
    pub(super) review: LastReview,
    /// What they have said of each cluster's own Serve config, by the name of the cluster.
    pub(super) stored_configs: BTreeMap<String, StoredConfig>,
}

/// What the policies have said of the Serve config in a cluster's annotation.
#[derive(Clone, Debug, Default)]
pub(super) struct StoredConfig {
    /// The last config that they allowed.
    pub allowed: Option<Json>,
    pub review: LastReview,
}

impl Memory {
    /// Returns the memory for a decision that is only shown, and so calls no supervisor.
    pub fn for_preview() -> Self {
        Self {
            supervision: supervision::Memory::for_preview(),
            ..Self::default()
        }
    }

    /// Returns what the policies have against the service.
    pub fn policy_failures(&self) -> impl Iterator<Item = &PolicyFailure> {
        let of_review = self.review.policy_failures().iter();
        of_review.chain(self.supervision.policy_failures())
    }

    /// Returns what the policies change in the service's Pods.
    pub fn mutations(&self) -> &[Mutation] {
        self.review.mutations()
    }
}

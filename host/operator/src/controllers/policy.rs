//! What the controller of guests does differently for RayPolicies.

use rayprism_api::RayPolicySpec;
use rayprism_core::guests::{LoadOutcome, Serving, Tally};
use rayprism_runtime::PolicyRevision;

use super::guest::Publisher;
use crate::guests::PolicyCatalog;
use crate::kube::cache::{Change, Item};

impl Publisher for PolicyCatalog {
    type Spec = RayPolicySpec;
    type Guest = PolicyRevision;

    /// Every policy's guest is shown the workload's namespace.
    fn needs_namespaces(&self, _spec: &RayPolicySpec) -> bool {
        true
    }

    /// Tells the catalog that a policy exists, or has been deleted. A policy holds new work back from the moment that
    /// it exists, so this cannot wait for a reconcile.
    fn note_change(&self, change: &Change) {
        if let Some(Item::Other(policy)) = &change.new {
            self.in_force.note(policy);
        } else if let Some(deleted) = &change.old {
            self.in_force.note_deletion(&deleted.metadata().name);
        }
    }

    fn offer(&self, name: &str, serving: &Serving<PolicyRevision>) {
        self.in_force.publish(name, serving);
    }

    fn observe_usage(&self, name: &str, _serving: &Serving<PolicyRevision>) -> Tally {
        self.tally(name)
    }

    fn log_load(name: &str, outcome: &LoadOutcome<PolicyRevision>) {
        match outcome {
            LoadOutcome::Loaded(revisions) => {
                let revision = revisions.main.as_ref().map(|main| &main.info.name);
                tracing::info!(policy = name, revision, "loaded a policy");
            }
            LoadOutcome::Failed { failure, .. } => {
                let reason: &str = failure.reason.into();
                tracing::warn!(policy = name, reason, cause = %failure.message, "cannot load a policy");
            }
        }
    }
}

//! Reviewing a workload under the one policy that is being tested.

use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_api::policy::PolicyGuest;
use rayprism_api::{Meta, Violation};
use rayprism_core::policy::{self, FailureKind, Policy, PolicyState, Review, Selection, Workload};
use rayprism_core::{Config, no_lookups};

use super::case::Outcome;
use crate::call::Usage;
use crate::policy::PolicyRevision;

/// A guest with one case's config.
pub(crate) struct Configured {
    pub guest: Arc<dyn PolicyGuest>,
    pub config_violations: Result<Vec<Violation>, Fault>,
    /// The usage of the call that failed, or else of the costliest.
    pub usage: Arc<Mutex<Usage>>,
}

impl Configured {
    /// Has the guest check its config, and replaces its observer with one that keeps the `usage` of its calls.
    pub(super) fn of(mut revision: PolicyRevision) -> Self {
        let usage = Arc::<Mutex<Usage>>::default();
        let costliest = usage.clone();
        revision.observer = Some(Arc::new(move |_, fault, latest| {
            let mut costliest = costliest.lock();
            if fault.is_some() || latest.fuel > costliest.fuel {
                costliest.clone_from(latest);
            }
        }));
        Self {
            config_violations: revision.config_violations(),
            guest: Arc::new(revision),
            usage,
        }
    }
}

/// A configured guest, in its case's namespace.
pub(super) struct Tester {
    pub configured: Configured,
    pub namespace: Meta,
}

impl Tester {
    /// Returns the usage so far, and starts counting afresh.
    pub fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.configured.usage.lock())
    }

    /// Runs the operator's own review. The error is the text of the guest's fault.
    pub fn review(&self, workload: &Workload) -> Result<Review, String> {
        // Each review gets a new policy, which knows no earlier answer.
        let state = PolicyState::Ready(self.configured.guest.clone());
        let policy = Arc::new(Policy::new("test", Default::default(), state));
        let selection = Selection::of([&policy], &Meta::default(), &self.namespace);
        let review = policy::review(workload.clone(), &selection, &Config::default(), &no_lookups);
        match review.policy_failures.first().map(|failure| &failure.kind) {
            Some(FailureKind::Fault(fault)) => Err(fault.to_string()),
            _ => Ok(review),
        }
    }

    /// Returns what the policy makes of a workload, and the mutated workload if it came to that.
    pub fn outcome(&self, workload: &Workload) -> (Outcome, Option<Workload>) {
        let config_violations = match &self.configured.config_violations {
            Ok(violations) => violations,
            Err(fault) => return (Outcome::of_fault(fault), None),
        };
        if !config_violations.is_empty() {
            return (Outcome::of_invalid_config(config_violations.clone()), None);
        }
        let review = match self.review(workload) {
            Ok(review) => review,
            Err(fault) => return (Outcome::of_fault(fault), None),
        };
        let violations = review.policy_failures.iter().filter_map(|failure| failure.violation());
        let outcome = Outcome {
            changes: policy::changes(workload, &review.workload),
            violations: violations.cloned().collect(),
            error: None,
        };
        (outcome, Some(review.workload))
    }
}

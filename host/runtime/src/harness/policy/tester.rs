//! Reviewing a workload under the one policy that is being tested.

use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_api::policy::PolicyGuest;
use rayprism_api::supervision::{Actions, Lookup};
use rayprism_api::{Meta, Object, RayPolicySpec, Violation};
use rayprism_core::policy::{self, FailureKind, Policy, PolicyState, Review, Selection, Workload};
use rayprism_core::{Config, look_up_among, scenario};
use serde_json::Value;

use super::case::Outcome;
use crate::call::Usage;
use crate::harness::report::keep_costliest;
use crate::policy::PolicyRevision;

/// Calls `supervise` with any JSON as its view.
type SuperviseJson = dyn Fn(&Value) -> Result<Actions, Fault>;

/// A guest with one case's or scenario's config.
pub(crate) struct Configured {
    pub guest: Arc<dyn PolicyGuest>,
    pub supervise_json: Box<SuperviseJson>,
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
            keep_costliest(&mut costliest.lock(), latest, fault.is_some());
        }));
        Self {
            config_violations: revision.config_violations(),
            guest: Arc::new(revision.clone()),
            supervise_json: Box::new(move |view| revision.supervise_json(view)),
            usage,
        }
    }

    /// Returns the usage so far, and starts counting afresh.
    pub(super) fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.usage.lock())
    }
}

/// A configured guest, in its case's namespace.
pub(super) struct Tester {
    pub configured: Configured,
    pub namespace: Meta,
    /// What lookups can find.
    pub objects: Vec<Arc<Object>>,
}

impl Tester {
    /// Runs the operator's own review. The error is the text of the guest's fault.
    pub fn review(&self, workload: &Workload) -> Result<Review, String> {
        // Each review gets a new policy, which knows no earlier answer.
        let guest = &self.configured.guest;
        let mut spec = RayPolicySpec::default();
        scenario::grant(&guest.descriptor().extensions.needs, &mut spec);
        let policy = Arc::new(Policy::new("test", spec, PolicyState::Ready(guest.clone())));
        let look_up = |lookup: &Lookup| look_up_among(&self.objects, lookup);
        let selection = Selection::of([&policy], &Meta::default(), &self.namespace);
        let review = policy::review(workload.clone(), &selection, &Config::default(), &look_up);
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

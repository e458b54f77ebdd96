//! What one policy has against a workload: a violation of its rule, or a fault of its guest.

use std::fmt;

use rayprism_api::Violation;
use rayprism_api::guest::Fault;
use rayprism_api::policy::Action;
use rayprism_api::text::keep_start;

use super::selection::Policy;

pub(super) const FIELD_BYTES: usize = 250;
pub(super) const MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFailure {
    pub policy: String,
    pub action: Action,
    pub kind: FailureKind,
    /// Whether this keeps new work from starting, by the policy's `action` and `failurePolicy`.
    pub blocks: bool,
    /// Whether the policy has just been deleted, and is in force only in case it is being replaced.
    pub is_deleted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FailureKind {
    Violation {
        violation: Violation,
        /// This is false if the violation concerns only the owner's own fields, such as a label.
        of_pods: bool,
    },
    Fault(Fault),
}

impl PolicyFailure {
    /// A guest may say any amount, so the violation is cut to size.
    pub(crate) fn of_violation(policy: &Policy, violation: &Violation, of_pods: bool) -> Self {
        let field = keep_start(&violation.field, FIELD_BYTES);
        let violation = Violation::new(field, keep_start(&violation.message, MESSAGE_BYTES));
        Self::new(
            policy,
            FailureKind::Violation { violation, of_pods },
            policy.is_enforced(),
        )
    }

    pub(crate) fn of_fault(policy: &Policy, fault: Fault) -> Self {
        Self::new(policy, FailureKind::Fault(fault), policy.fails_closed())
    }

    fn new(policy: &Policy, kind: FailureKind, blocks: bool) -> Self {
        Self {
            policy: policy.name.clone(),
            action: policy.spec.action,
            kind,
            blocks,
            is_deleted: policy.expires.is_some(),
        }
    }

    pub fn violation(&self) -> Option<&Violation> {
        match &self.kind {
            FailureKind::Violation { violation, .. } => Some(violation),
            FailureKind::Fault(_) => None,
        }
    }

    pub(crate) fn is_fault(&self) -> bool {
        matches!(self.kind, FailureKind::Fault(_))
    }

    /// Returns whether the policy's guest was called and failed, as opposed to there being no guest to call.
    pub(crate) fn is_failed_call(&self) -> bool {
        matches!(&self.kind, FailureKind::Fault(fault) if !matches!(fault, Fault::Unavailable(_)))
    }

    pub(crate) fn is_violation_of_pods(&self) -> bool {
        matches!(self.kind, FailureKind::Violation { of_pods: true, .. })
    }
}

impl fmt::Display for PolicyFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            FailureKind::Violation { violation, .. } => write!(f, "RayPolicy {}: {violation}", self.policy),
            FailureKind::Fault(fault) => write!(f, "RayPolicy {}: {fault}", self.policy),
        }
    }
}

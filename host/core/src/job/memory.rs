//! What one decision about a RayJob tells the next.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::guest::Plan;
use rayprism_api::policy::{Admitted, Mutation};
use rayprism_api::supervision::{Lookup, RecordedEnd};
use rayprism_api::{Json, Meta, ObjectRef, Violation};

use super::evidence::Evidence;
use super::log_task::{LogOutcome, LogRequest};
use crate::actions::Pacing;
use crate::ongoing_fault::OngoingFault;
use crate::policy::{LastReview, PolicyFailure};
use crate::remembered::Remembered;
use crate::supervision;

/// A restart loses this, so it may pace and explain, but nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    pub supervision: supervision::Memory,
    pub evidence: Evidence,
    /// What came of the latest [`super::LogTask`].
    pub saved_log: Option<LogOutcome>,
    /// Whether this process has seen an attempt run, and has yet to save its log or to give up on it.
    pub has_unsaved_log: bool,
    pub(crate) fault: Option<OngoingFault>,
    /// The objects of the last plan.
    pub(super) planned: Vec<ObjectRef>,
    /// How many plans in a row have put a new object in the place of one that the API server turned down.
    pub(super) replaced_objects: u32,
    /// The attempt's mode. The job's author can edit the record, which therefore cannot be trusted to keep it.
    pub(super) mode: Option<String>,
    /// What the attempt's policies have set, for the same reason.
    pub(super) admitted: Option<Admitted>,
    /// Whether this process has started the attempt, or has checked the seal on what its policies have set.
    pub(super) trusts_admitted: bool,
    /// The violations that the guest last found in the job.
    pub(super) validation: Remembered<Vec<Violation>>,
    /// The guest's plan for the last snapshot.
    pub(super) plan: Remembered<Arc<Plan>>,
    /// The lookups of that plan.
    pub(super) lookups: Vec<Lookup>,
    /// The end that a supervisor has chosen. A job's author could dodge it otherwise, by leaving no room to record it.
    pub(super) end: Option<RecordedEnd>,
    pub(super) reviews: Reviews,
    pub(super) edits: EditMemory,
    /// A version of a finished job that can need nothing more, whatever becomes of its objects.
    pub(super) settled_at: Option<String>,

    // When each wait began.
    pub(super) asking_since: Option<Timestamp>,
    pub(super) ending_since: Option<Timestamp>,
    pub(super) stopping_since: Option<Timestamp>,
    pub(super) loading_since: Option<Timestamp>,
    pub(super) failing_since: Option<Timestamp>,
    pub(super) saving_since: Option<(LogRequest, Timestamp)>,
}

/// A job comes to the policies' gate with three workloads, which `policies.rs` describes.
#[derive(Clone, Debug, Default)]
pub(super) struct Reviews {
    pub job: LastReview,
    /// The plan that the workload of `job` is made from.
    pub first_plan: Remembered<Arc<Plan>>,
    pub first_lookups: Vec<Lookup>,
    pub new_work: LastReview,
    pub lifecycle: LastReview,
}

#[derive(Clone, Debug, Default)]
pub(super) struct EditMemory {
    /// The job's spec at the last decision. It shares its text with the cache.
    pub spec: Option<Json>,
    /// The warning about the latest edit. It is kept, since the decision that first gives it may not be carried out.
    pub warning: Option<String>,
}

impl Memory {
    /// Returns the memory for a decision that is only shown, and so calls no supervisor.
    pub fn for_preview() -> Self {
        Self {
            supervision: supervision::Memory::for_preview(),
            ..Self::default()
        }
    }

    /// Returns whether a decision about this version of the job would do nothing.
    pub fn is_settled(&self, job: &Meta) -> bool {
        self.settled_at.as_ref() == Some(&job.resource_version)
    }

    /// Returns the policies' failures from the last review of the job, and then those from the review of its new work.
    /// A policy that is in the first list is left out of the second. Those of its supervisors come last.
    pub fn policy_failures(&self) -> impl Iterator<Item = &PolicyFailure> {
        let of_job = self.reviews.job.policy_failures();
        let is_new = |failure: &&PolicyFailure| of_job.iter().all(|earlier| earlier.policy != failure.policy);
        of_job
            .iter()
            .chain(self.reviews.new_work.policy_failures().iter().filter(is_new))
            .chain(self.supervision.policy_failures())
    }

    /// Returns what the policies would change in a new attempt.
    pub fn mutations(&self) -> &[Mutation] {
        self.reviews.job.mutations()
    }
}

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::guest::{Fault, Plan};
use rayprism_api::policy::{Admitted, Mutation};
use rayprism_api::{Meta, ObjectRef, Violation};

use super::edits::EditMemory;
use super::{LogOutcome, LogRequest};
use crate::policy::{Finding, Memo, Selection};
use crate::{Backoff, Pacing};

/// What one decision tells the next. A restart loses it, so it may pace and explain, but nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    /// What came of the latest [`super::LogTask`].
    pub saved_log: Option<LogOutcome>,
    /// Whether this process has seen an attempt run whose log it has yet to save, or to give up on.
    pub has_unsaved_log: bool,
    pub(super) fault: Option<OngoingFault>,
    /// The objects of the last plan.
    pub(super) planned: Vec<ObjectRef>,
    /// How many plans in a row have put a new object in the place of one that was refused.
    pub(super) replaced_objects: u32,
    /// The attempt's mode, which its record cannot be trusted to keep.
    pub(super) mode: Option<String>,
    /// A fingerprint of the revision and the job that were last validated, and the objections.
    pub(super) validated: Option<(u64, Vec<Violation>)>,
    /// The same for the last snapshot, but for its time, and the plan.
    pub(super) plan: Option<(u64, Arc<Plan>)>,
    pub(super) reviews: Reviews,
    pub(super) edits: EditMemory,
    /// A version of a finished job that can need nothing more, whatever becomes of its objects.
    pub(super) settled_at: Option<String>,
    // When each wait began.
    pub(super) asking_since: Option<Timestamp>,
    pub(super) ending_since: Option<Timestamp>,
    pub(super) stopping_since: Option<Timestamp>,
    pub(super) loading_since: Option<Timestamp>,
    pub(super) saving_since: Option<(LogRequest, Timestamp)>,
}

impl Memory {
    /// Whether a decision would do nothing.
    pub fn is_settled(&self, job: &Meta) -> bool {
        self.settled_at.as_ref() == Some(&job.resource_version)
    }

    /// What the job's policies have found.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let (of_job, of_plan) = (self.reviews.job.findings(), self.reviews.plan.findings());
        of_job.iter().chain(
            of_plan
                .iter()
                .filter(move |finding| of_job.iter().all(|it| it.policy != finding.policy)),
        )
    }

    /// For [`crate::policy::Policies::approval`].
    pub fn approval(&self) -> Option<u64> {
        self.reviews.approval
    }

    /// What they would change in a new attempt.
    pub fn mutations(&self) -> &[Mutation] {
        self.reviews.job.mutations()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reviews {
    /// Of the job as a new attempt would run it.
    pub job: Memo,
    /// A fingerprint of what the cluster that `job` was given came from.
    pub cluster: u64,
    /// Of what the mode is about to create or submit.
    pub plan: Memo,
    /// Of an edit to the job's deadlines or clean-up.
    pub edit: Memo,
    /// Of the cluster that the attempt has created.
    pub approval: Option<u64>,
    /// The attempt's, which its record cannot be trusted to keep.
    pub admitted: Option<Admitted>,
}

impl Reviews {
    /// When a review could next come out differently with no change to wake the job.
    pub fn wake_at(&self, policies: &Selection, now: Timestamp) -> Option<Timestamp> {
        let retries = [&self.job, &self.plan, &self.edit]
            .into_iter()
            .filter_map(Memo::retry_at);
        retries.chain(policies.expires()).filter(|time| *time > now).min()
    }
}

#[derive(Clone, Debug)]
pub(super) struct OngoingFault {
    pub fault: Fault,
    pub revision: String,
    pub since: Timestamp,
    pub backoff: Backoff,
}

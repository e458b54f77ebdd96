//! What is particular to a SubmissionMode: it can be disabled, can have a canary, and reports its jobs.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::mode::{Canary, RevisionStatus, Source};
use rayprism_api::{Kind, SubmissionModeSpec, SubmissionModeStatus};
use serde_json::{Map, Value};

use super::canary::{CanaryFailure, Outcomes};
use super::serving::RevisionInfo;
use super::spec::{CommonStatus, GuestSpec, LimitsFrom};

/// What jobs have made of one SubmissionMode.
#[derive(Clone, Debug, Default)]
pub struct ModeUsage {
    /// Each revision that it serves, or that an unfinished job is pinned to.
    pub revisions: Vec<RevisionStatus>,
    pub stable: Outcomes,
    pub canary: Outcomes,
}

impl GuestSpec for SubmissionModeSpec {
    type Status = SubmissionModeStatus;
    type Usage = ModeUsage;

    const KIND: Kind = Kind::SUBMISSION_MODE;
    const PLURAL: &'static str = "SubmissionModes";
    /// A mode's new limits apply to all of its revisions at once.
    const LAST_GOOD_LIMITS: LimitsFrom = LimitsFrom::Spec;
    /// The operator counts a mode's jobs only every few seconds anyway.
    const USAGE_DELAY: Option<SignedDuration> = None;

    fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }

    fn config(&self) -> &Map<String, Value> {
        &self.config
    }

    fn namespace_selector(&self) -> Option<&LabelSelector> {
        self.namespace_selector.as_ref()
    }

    fn canary(&self) -> Option<&Canary> {
        self.canary.as_ref()
    }

    fn is_disabled(&self) -> bool {
        self.disabled
    }

    fn canary_failure(usage: &ModeUsage) -> Option<CanaryFailure> {
        CanaryFailure::find(&usage.canary, &usage.stable)
    }

    fn common_status(status: &SubmissionModeStatus) -> CommonStatus {
        CommonStatus {
            conditions: status.conditions.clone(),
            observed_generation: status.observed_generation,
            revision: status.revision.clone(),
            canary_revision: status.canary_revision.clone(),
            stopped_canary: status.stopped_canary.clone(),
        }
    }

    fn updated_status(earlier: &Self::Status, common: CommonStatus, main: RevisionInfo) -> Self::Status {
        let is_replaced = !earlier.revision.is_empty() && earlier.revision != common.revision;
        let previous_revision = if is_replaced {
            &earlier.revision
        } else {
            &earlier.previous_revision
        };
        SubmissionModeStatus {
            conditions: common.conditions,
            observed_generation: common.observed_generation,
            revision: common.revision,
            version: main.version,
            canary_revision: common.canary_revision,
            stopped_canary: common.stopped_canary,
            previous_revision: previous_revision.clone(),
            ..earlier.clone()
        }
    }

    fn report_usage(status: &mut SubmissionModeStatus, usage: &ModeUsage, _now: Timestamp) {
        status.revisions.clone_from(&usage.revisions);
        status.jobs = usage.revisions.iter().map(|revision| revision.jobs).sum();
    }

    fn revisions_named_in(status: SubmissionModeStatus) -> Vec<String> {
        vec![status.revision, status.canary_revision, status.previous_revision]
    }
}

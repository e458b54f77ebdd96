//! What a SubmissionMode and a RayPolicy have in common, and where they differ.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::Kind;
use rayprism_api::condition::Conditions;
use rayprism_api::mode::{Canary, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::canary::CanaryFailure;
use super::serving::RevisionInfo;

/// The spec of a resource that names a guest.
pub trait GuestSpec: Default + DeserializeOwned + Send + Sync + 'static {
    type Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// What the workloads have made of the guest: a mode's jobs, or a policy's violators.
    type Usage: Send;

    const KIND: Kind;

    /// The kind's name in the plural, for messages.
    const PLURAL: &'static str;

    /// Which limits the last good revision runs under while the spec has not loaded.
    const LAST_GOOD_LIMITS: LimitsFrom;

    /// How long the status keeps its usage after a write, if changes of usage come in bursts.
    const USAGE_DELAY: Option<SignedDuration>;

    /// Only a disabled mode may have no source.
    fn source(&self) -> Option<&Source>;

    fn config(&self) -> &Map<String, Value>;

    fn namespace_selector(&self) -> Option<&LabelSelector>;

    fn canary(&self) -> Option<&Canary> {
        None
    }

    fn is_disabled(&self) -> bool {
        false
    }

    /// Returns the main source, and then the canary's.
    fn sources(&self) -> impl Iterator<Item = &Source> {
        let canary = self.canary().map(|canary| &canary.source);
        self.source().into_iter().chain(canary)
    }

    /// Returns why the canary must stop, if it must.
    fn canary_failure(_usage: &Self::Usage) -> Option<CanaryFailure> {
        None
    }

    fn common_status(status: &Self::Status) -> CommonStatus;

    /// Returns `earlier` with the common fields replaced, and with what this kind says of its `main` revision.
    fn updated_status(earlier: &Self::Status, common: CommonStatus, main: RevisionInfo) -> Self::Status;

    /// Puts `usage` into the status.
    fn report_usage(status: &mut Self::Status, usage: &Self::Usage, now: Timestamp);

    /// Returns the revisions that must stay saved because the status names them.
    fn revisions_named_in(status: Self::Status) -> Vec<String>;
}

/// The fields of a status that are decided alike for both kinds. A policy leaves those of a canary empty.
#[derive(Clone, Debug, Default)]
pub struct CommonStatus {
    pub conditions: Conditions,
    pub observed_generation: i64,
    pub revision: String,
    pub canary_revision: String,
    pub stopped_canary: String,
}

/// Where a revision that is loaded from its saved copy gets its limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitsFrom {
    /// The resource's spec as it stands.
    Spec,
    /// The spec that the revision was first saved under.
    SavedCopy,
}

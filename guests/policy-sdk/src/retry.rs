//! A failed attempt, and what is to follow it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster_patch::ClusterPatch;
use crate::history::RetryKind;

/// An attempt that has just failed, and whose retry is being decided.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// The attempt's number, from 1.
    pub number: u32,
    /// The reason, as in the job's status.
    pub reason: String,
    /// A kind of cause, or the word that a supervisor gave when it ended the attempt.
    pub cause: String,
    /// The end of the message.
    pub message: String,
    /// The driver's exit code.
    pub exit_code: Option<i32>,
    /// When the attempt ended.
    pub ended_at: Option<i64>,
    /// The answer so far: the mode's, or that of the last supervisor that gave one.
    pub retry: Retry,
    /// How many counted retries `backoffLimit` still allows.
    pub retries_left: u32,
    /// Whether no answer can change the result, as after `activeDeadlineSeconds`.
    #[serde(rename = "final")]
    pub is_final: bool,
}

/// An answer to a [`Failure`]. The last supervisor's answer wins, whole, so start from [`Failure::retry`] to amend one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Retry {
    /// Whether to retry.
    pub kind: RetryKind,
    /// How long after the failure the next attempt may start, at most a day.
    pub delay_seconds: u32,
    /// A JSON Patch to the view's cluster, for all later attempts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patch: Vec<Value>,
    /// Why, for `rayprism explain`.
    pub message: String,
}

impl Retry {
    /// Retries if `backoffLimit` allows.
    pub fn counted() -> Self {
        Self::of_kind(RetryKind::Counted)
    }

    /// Retries without adding to `status.failed`.
    pub fn free() -> Self {
        Self::of_kind(RetryKind::Free)
    }

    /// Fails the job.
    pub fn none() -> Self {
        Self::of_kind(RetryKind::None)
    }

    fn of_kind(kind: RetryKind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    /// Lets the next attempt start no sooner than this after the failure.
    pub fn after_seconds(mut self, seconds: u32) -> Self {
        self.delay_seconds = seconds;
        self
    }

    /// Changes the cluster of all later attempts. [`View::cluster_patch`](crate::View::cluster_patch) starts a patch.
    pub fn with_patch(mut self, patch: ClusterPatch) -> Self {
        self.patch = patch.operations;
        self
    }

    /// Says why.
    pub fn saying(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }
}

//! How attempts and Pods have fared. The SDKs of modes and of policies share this file.

use serde::{Deserialize, Serialize};

/// An attempt that has failed and was retried.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailedAttempt {
    /// Its number, from 1.
    pub number: u32,
    /// The reason, as in the job's status.
    pub reason: String,
    /// A kind of cause, or the word that a supervisor gave when it ended the attempt.
    pub cause: String,
    /// The end of its message. Only the last three attempts have one.
    pub message: String,
    /// The driver's exit code.
    pub exit_code: Option<i32>,
    /// When it ended, in milliseconds since the Unix epoch.
    pub ended_at: Option<i64>,
    /// How it was retried.
    pub retry: RetryKind,
}

/// Whether a failed attempt is retried, and at what price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RetryKind {
    /// It is retried without adding to `status.failed`.
    Free,
    /// The job fails.
    None,
    /// It is retried if `backoffLimit` allows.
    #[default]
    #[serde(other)]
    Counted,
}

/// One of a cluster's Pods, which may have been deleted.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Pod {
    /// Its name.
    pub name: String,
    /// `head` or `worker`.
    pub role: String,
    /// Its group's name.
    pub group: String,
    /// Its node's name, once it has one.
    pub node: String,
    /// Its phase, as Kubernetes has it.
    pub phase: String,
    /// Whether it is ready.
    pub ready: bool,
    /// How often it has been restarted.
    pub restarts: i32,
    /// Whether its deletion has begun.
    pub deleted: bool,
    /// Set if it has been disrupted, if it has failed, or if Ray's container has ever stopped in it.
    pub ended: Option<PodEnd>,
}

/// How a [`Pod`] has ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodEnd {
    /// Kubernetes' reason, such as `OOMKilled` or `EvictionByEvictionAPI`.
    pub reason: String,
    /// Kubernetes' message.
    pub message: String,
    /// The exit code of Ray's container.
    pub exit_code: Option<i32>,
    /// When it ended, in milliseconds since the Unix epoch.
    pub at: Option<i64>,
    /// Whether Kubernetes took the Pod away.
    pub disrupted: bool,
}

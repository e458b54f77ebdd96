//! What a supervisor is shown of a workload.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Millis;
use super::actions::{ClusterAction, End, RetryChoice, RetryKind};
use super::call::CallState;
use super::lookup::Found;
use crate::job::JobStatus;
use crate::json::Json;
use crate::object::{Kind, StringMap};

#[serde_with::apply(_ => #[serde(skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    #[serde_with(skip_apply)]
    pub now: Millis,
    #[serde_with(skip_apply)]
    pub resource: Json,
    pub phase: String,
    pub deleting: bool,
    pub attempt: Option<AttemptView>,
    pub attempts: Vec<RetriedAttempt>,
    pub failure: Option<FailureView>,
    pub result: Option<ResultView>,
    pub status: Option<Json>,
    pub cluster: Option<Json>,
    pub pods: Vec<PodView>,
    /// An [`Activity`](super::Activity).
    pub activity: Option<Json>,
    pub lookups: Vec<Found>,
    pub objects: Vec<ObjectView>,
    pub calls: BTreeMap<String, CallState>,
    /// A [`State`](super::State), unless that is empty.
    pub state: Option<Json>,
    pub outputs: StringMap,
    pub earlier: Vec<EarlierChoice>,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct AttemptView {
    pub number: u32,
    pub started_at: Option<Millis>,
    pub cluster_name: String,
    pub job_id: String,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct FailedAttempt {
    pub number: u32,
    pub reason: String,
    pub cause: String,
    pub message: String,
    pub exit_code: Option<i32>,
    pub ended_at: Option<Millis>,
}

/// An attempt that has failed, and how it was retried.
#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
pub struct RetriedAttempt {
    #[serde(flatten)]
    pub attempt: FailedAttempt,
    pub retry: RetryKind,
}

/// An attempt that has just failed, and whose retry is being decided.
#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureView {
    #[serde(flatten)]
    pub attempt: FailedAttempt,
    pub retry: RetryChoice,
    pub retries_left: u32,
    #[serde(rename = "final")]
    pub is_final: bool,
}

/// How a job has ended.
#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct ResultView {
    pub reason: String,
    pub cause: String,
    pub message: String,
    pub job_status: Option<JobStatus>,
    pub ended_at: Option<Millis>,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct PodView {
    pub name: String,
    pub role: String,
    pub group: String,
    pub node: String,
    pub phase: String,
    pub ready: bool,
    pub restarts: i32,
    pub deleted: bool,
    pub ended: Option<PodEnd>,
}

#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct PodEnd {
    pub reason: String,
    pub message: String,
    pub exit_code: Option<i32>,
    pub at: Option<Millis>,
    /// Whether Kubernetes took the Pod away.
    pub disrupted: bool,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
pub struct ObjectView {
    #[serde(flatten)]
    pub kind: Kind,
    pub name: String,
    #[serde(flatten)]
    pub state: ObjectViewState,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum ObjectViewState {
    Pending,
    Live { object: Json },
    Gone,
    Refused { error: String },
}

/// What a supervisor earlier in the order has chosen.
#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct EarlierChoice {
    pub policy: String,
    pub hold: Option<String>,
    pub end: Option<End>,
    pub retry: Option<RetryChoice>,
    pub cluster: Option<ClusterAction>,
}

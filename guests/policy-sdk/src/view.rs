//! What a supervisor is shown of a workload.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::actions::{ClusterAction, End};
use crate::activity::Activity;
use crate::call::CallState;
use crate::cluster_patch::ClusterPatch;
use crate::document::Document;
use crate::history::{FailedAttempt, Pod};
use crate::lookup::Found;
use crate::object::Object;
use crate::policy::Result;
use crate::requests::{State, read_state};
use crate::retry::{Failure, Retry};

/// One workload, at one moment. Times are milliseconds since the Unix epoch.
///
/// A short phase can pass unseen, so decide from what the view says now, and not from having seen a change.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// The time. A guest has no other clock.
    pub now: i64,
    /// The workload's `apiVersion`, `kind`, `metadata` and `spec`.
    pub resource: Document,
    /// Where the workload stands.
    #[serde(default)]
    pub phase: Phase,
    /// Whether the workload is being deleted.
    #[serde(default)]
    pub deleting: bool,
    /// A job's current attempt.
    pub attempt: Option<Attempt>,
    /// The last 32 attempts that failed and were retried, oldest first.
    #[serde(default)]
    pub attempts: Vec<FailedAttempt>,
    /// Set in the one call that decides a retry.
    pub failure: Option<Failure>,
    /// Set once a job has ended.
    pub result: Option<JobResult>,
    /// The workload's status, if the policy reads [`Part::Status`](crate::Part::Status).
    pub status: Option<Document>,
    /// An object with the RayCluster's `spec`, if the policy reads [`Part::Cluster`](crate::Part::Cluster).
    pub cluster: Option<Document>,
    /// The cluster's Pods, if the policy reads [`Part::Pods`](crate::Part::Pods).
    #[serde(default)]
    pub pods: Vec<Pod>,
    /// Ray's activity, if the policy reads a part of it and Ray has been asked.
    pub activity: Option<Activity>,
    /// Each object that this supervisor has asked for or has had.
    #[serde(default)]
    pub objects: Vec<Object>,
    /// This supervisor's calls, by key.
    #[serde(default)]
    pub calls: BTreeMap<String, CallState>,
    /// The outputs of all the workload's guests.
    #[serde(default)]
    pub outputs: BTreeMap<String, String>,
    /// What each enforced supervisor before this one has chosen in this round.
    #[serde(default)]
    pub earlier: Vec<EarlierChoice>,
    #[serde(default)]
    pub(crate) lookups: Vec<Found>,
    #[serde(default)]
    state: State,
}

impl View {
    /// Returns what [`Actions::save`](crate::Actions::save) has kept under `key` in an earlier call.
    pub fn saved<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        read_state(&self.state, key)
    }

    /// Returns the object of that kind and name, if this supervisor has asked for one or has had one.
    pub fn object(&self, kind: &str, name: &str) -> Option<&Object> {
        self.objects
            .iter()
            .find(|object| object.kind == kind && object.name == name)
    }

    /// Starts a patch for a [`Retry`], which includes the patch of the answer so far.
    ///
    /// Returns `None` if the job selects a cluster, or if the policy does not read
    /// [`Part::Cluster`](crate::Part::Cluster).
    pub fn cluster_patch(&self) -> Option<ClusterPatch> {
        let selected = self.resource.string("/spec/clusterSelector/ray.io~1cluster");
        if selected.is_some_and(|name| !name.is_empty()) {
            return None;
        }
        let earlier = self.failure.as_ref().map(|failure| failure.retry.patch.clone());
        let cluster = self.cluster.as_ref()?.value();
        Some(ClusterPatch::after(cluster, earlier.unwrap_or_default()))
    }
}

/// Where a workload stands. A cluster or a service is only ever `Pending`, `Ready` or `Suspended`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Phase {
    /// A job's attempt is about to start, or a cluster or a service is not ready.
    Pending,
    /// The job's cluster is starting.
    Initializing,
    /// The job waits for its user to submit.
    Waiting,
    /// The job runs.
    Running,
    /// A failed attempt is being taken down.
    Retrying,
    /// The job is being suspended.
    Suspending,
    /// The workload is suspended.
    Suspended,
    /// The job has ended well.
    Complete,
    /// The job has failed for good.
    Failed,
    /// The job is invalid, or a policy denies it.
    ValidationFailed,
    /// The cluster or the service is ready.
    Ready,
    /// A phase that this SDK does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

/// One run of a job.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attempt {
    /// Its number, from 1.
    pub number: u32,
    /// When it started, once it has.
    pub started_at: Option<i64>,
    /// Its cluster's name, once it has started.
    pub cluster_name: Option<String>,
    /// The job's submission id in Ray, once it has one.
    pub job_id: Option<String>,
}

/// How a job has ended.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobResult {
    /// The reason, as in the job's status.
    pub reason: String,
    /// The cause of a failure.
    pub cause: String,
    /// The message.
    pub message: String,
    /// Ray's status of the job, such as `SUCCEEDED`.
    pub job_status: Option<String>,
    /// When it ended.
    pub ended_at: Option<i64>,
}

/// What a supervisor earlier in the order has chosen.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EarlierChoice {
    /// Its RayPolicy's name.
    pub policy: String,
    /// Why it holds the job.
    pub hold: Option<String>,
    /// Why it ends the attempt.
    pub end: Option<End>,
    /// Its answer to the failure.
    pub retry: Option<Retry>,
    /// What it does to the cluster.
    pub cluster: Option<ClusterAction>,
}

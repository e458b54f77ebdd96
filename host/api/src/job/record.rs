//! The attempt record: what the operator must remember about an attempt, beyond its status.
//!
//! It is an annotation, because the stock CRD would prune it from status. The job's author can edit it, so nothing
//! in it may grant anything. This is stored data: add only optional fields, and keep reading every older form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RayJob;
use crate::object::Kind;
use crate::{is_default, keys};

/// How many earlier failures a record remembers.
pub const REMEMBERED_FAILURES: usize = 3;

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptRecord {
    /// The RayJob's. A copy of the manifest has another, and starts afresh.
    pub uid: String,
    /// Counts from 1. A job refused before its first attempt has 0.
    pub number: u32,
    pub job_id: String,
    pub cluster: String,
    /// Whether the cluster is someone else's, reached through `clusterSelector`.
    pub selected: bool,
    pub mode: String,
    pub revision: String,
    /// Proof that the operator gave this job that revision.
    pub seal: String,
    /// The Ray session that has, or will have, the job.
    pub session: String,
    /// The UID of the head Pod that held that session.
    pub head: String,
    /// What the guest saved.
    pub state: String,
    /// The guest's objects that have been seen to exist.
    pub objects: Vec<RecordedObject>,
    /// When the attempt was suspended or was to be retried. Set once it can never be resumed.
    pub ended: Option<Timestamp>,
    /// Whether the next attempt reuses the cluster.
    pub keep_cluster: bool,
    /// Why earlier attempts failed, oldest first.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordedObject {
    #[serde(flatten)]
    pub kind: Kind,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub attempt: u32,
    pub reason: String,
    pub message: String,
}

impl AttemptRecord {
    /// The record that this very job carries, whichever attempt it describes.
    pub fn stored(job: &RayJob) -> Option<Self> {
        let record: Self = serde_json::from_str(job.metadata.annotation(keys::ATTEMPT)?).ok()?;
        (record.uid == job.metadata.uid).then_some(record)
    }

    /// Whether this describes the attempt that the job's status does.
    pub fn is_current(&self, job: &RayJob) -> bool {
        // An id that the user supplies arrives after the record was written.
        self.cluster == job.status.ray_cluster_name && (self.job_id.is_empty() || self.job_id == job.status.job_id)
    }
}

//! The attempt record: what the operator must remember about an attempt, beyond its status.
//!
//! It is an annotation, because the stock CRD would prune it from status. The job's author can edit it, so nothing
//! in it may grant anything. This is stored data: add only optional fields, and keep reading every older form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Phase, RayJob, RayJobSpec};
use crate::keys;
use crate::object::Kind;
use crate::policy::{Admitted, Lifecycle, PolicyRefusal};
use crate::pool::ColdStart;

/// How many earlier failures a record remembers.
pub const REMEMBERED_FAILURES: usize = 3;

#[apply(crate::sparse!)]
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
    /// How often Ray had restarted in that Pod by then. It is kept only where Ray does not name its session.
    pub head_restarts: Option<i32>,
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
    /// The ids that the user gave to earlier attempts, and that no later one follows.
    pub spent_job_ids: Vec<String>,
    /// The SubmissionMode that refused the job, if one did.
    pub refused_by: String,
    /// A hash of the spec, labels and annotations that it refused.
    pub refused_hash: String,
    /// Set if the attempt started under an enforced policy.
    pub admitted: Option<Admitted>,
    /// Proof that `admitted` is as the operator left it, even if it is unset.
    pub admission_seal: String,
    pub policy_refusal: PolicyRefusal,
    /// The pool that the cluster came from, if it did.
    pub pool: String,
    /// Set if it did not, in a namespace that has pools.
    pub cold_start: Option<ColdStart>,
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

    /// The name of the SubmissionMode that gave the attempt its revision. It is empty for a default mode.
    pub fn submission_mode(&self) -> &str {
        seal_owner(&self.seal)
    }

    /// The attempt's deadlines and clean-up: those of the job's spec, as its policies have admitted them.
    pub fn lifecycle(&self, spec: &RayJobSpec) -> Lifecycle {
        let present = Lifecycle::of(spec);
        self.admitted
            .as_ref()
            .map_or(present, |admitted| admitted.lifecycle(present))
    }

    /// Whether this describes the attempt that the job's status does.
    pub fn is_current(&self, job: &RayJob) -> bool {
        // An id that the user supplies arrives after the record was written, and is spent as the attempt ends.
        let is_earlier_id = self.ended.is_none() && self.spent_job_ids.contains(&job.status.job_id);
        let is_same_id = if self.job_id.is_empty() {
            !is_earlier_id
        } else {
            self.job_id == job.status.job_id
        };
        self.cluster == job.status.ray_cluster_name && is_same_id
    }
}

/// The name of the SubmissionMode in a seal. It is empty for a default mode.
pub fn seal_owner(seal: &str) -> &str {
    seal.split(':').next().unwrap_or_default()
}

/// The mode of the job's attempt, or of its next one.
pub fn mode_of(job: &RayJob) -> String {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        #[serde(default = "super::spec::default_mode")]
        submission_mode: String,
    }
    let is_between_attempts = matches!(
        job.status.phase,
        Phase::New | Phase::Suspended | Phase::ValidationFailed
    );
    let recorded = AttemptRecord::stored(job).filter(|it| it.number > 0 && it.is_current(job) && !is_between_attempts);
    let chosen = || {
        job.spec
            .parse("spec")
            .map(|spec: Spec| spec.submission_mode)
            .unwrap_or_default()
    };
    recorded.map_or_else(chosen, |record| record.mode)
}

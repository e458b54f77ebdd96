//! The attempt record: what the operator must remember about an attempt, beyond its status.
//!
//! It is an annotation, because the stock CRD would prune it from status. The job's author can edit it, so nothing
//! in it may grant anything. This is stored data: add only optional fields, and keep reading every older form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Phase, RayJob, RayJobSpec};
use crate::keys;
use crate::object::{Kind, ObjectRef};
use crate::policy::{Admitted, Lifecycle, PolicyRefusal};
use crate::pool::ColdStart;

/// How many earlier failures a record remembers.
pub const REMEMBERED_FAILURES: usize = 32;
/// How many of those keep their messages.
pub const REMEMBERED_MESSAGES: usize = 3;

/// What the operator remembers about a job's latest attempt.
#[apply(crate::sparse!)]
pub struct AttemptRecord {
    /// The RayJob's UID. A copy of the manifest has another, and starts afresh.
    pub uid: String,
    /// Attempts count from 1. A job that was rejected before its first attempt has 0.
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
    /// When the attempt was suspended or was to be retried. This is set once it can never be resumed.
    pub ended: Option<Timestamp>,
    /// Whether the next attempt reuses the cluster.
    pub keep_cluster: bool,
    /// Whether the guest has asked to be called at the attempt's end, and has yet to let the teardown go.
    pub awaits_last_call: bool,
    /// Whether the guest has declared that Ray's result is not the attempt's.
    pub guest_owns_result: bool,
    /// Why earlier attempts failed, oldest first.
    pub failures: Vec<Failure>,
    /// The ids that the user gave to earlier attempts, and that no later one follows.
    pub spent_job_ids: Vec<String>,
    /// The SubmissionMode that rejected the job, if one did.
    pub refused_by: String,
    /// A hash of the spec, labels and annotations that the mode rejected.
    pub refused_hash: String,
    /// This is set if the attempt started under an enforced policy.
    pub admitted: Option<Admitted>,
    /// Proof that `admitted` is as the operator left it, even if it is unset.
    pub admission_seal: String,
    /// The policies that have denied the job, if any have.
    pub policy_refusal: PolicyRefusal,
    /// The pool that the cluster came from, if it did.
    pub pool: String,
    /// Why the cluster came from no pool. This is set only in a namespace that has pools.
    pub cold_start: Option<ColdStart>,
}

/// An object that a guest has asked for, in the job's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordedObject {
    #[serde(flatten)]
    pub kind: Kind,
    pub name: String,
}

impl RecordedObject {
    pub fn is(&self, target: &ObjectRef) -> bool {
        self.kind == target.kind && self.name == target.name
    }
}

/// Why an earlier attempt failed.
#[apply(crate::sparse!)]
pub struct Failure {
    #[serde_with(skip_apply)]
    pub attempt: u32,
    #[serde_with(skip_apply)]
    pub reason: String,
    #[serde_with(skip_apply)]
    pub message: String,
    /// The name of a kind of cause, or a supervisor's word.
    pub cause: String,
    pub exit_code: Option<i32>,
    pub ended_at: Option<Timestamp>,
    /// Whether the retry did not count against `backoffLimit`.
    pub is_free: bool,
    /// The RayPolicy that chose the retry. It is empty if none did.
    pub retried_by: String,
    /// That policy's reason.
    pub retried_because: String,
}

impl AttemptRecord {
    /// Reads the record in the job's annotation. Returns `None` if it is absent, is malformed, or names another job's
    /// UID. The record may describe another attempt than the status does, which `is_current` tells.
    pub fn stored(job: &RayJob) -> Option<Self> {
        let annotation = job.metadata.annotation(keys::ATTEMPT)?;
        let record: Self = serde_json::from_str(annotation).ok()?;
        if record.uid != job.metadata.uid {
            return None;
        }
        Some(record)
    }

    /// Returns the name of the SubmissionMode that gave the attempt its revision. It is empty for a default mode.
    pub fn submission_mode(&self) -> &str {
        seal_owner(&self.seal)
    }

    /// Returns the attempt's deadlines and clean-up: those of the job's spec, as its policies have admitted them.
    pub fn lifecycle(&self, spec: &RayJobSpec) -> Lifecycle {
        let present = Lifecycle::of(spec);
        match &self.admitted {
            Some(admitted) => admitted.lifecycle(present),
            None => present,
        }
    }

    /// Says whether this record describes the same attempt as the job's status.
    pub fn is_current(&self, job: &RayJob) -> bool {
        let status = &job.status;
        if self.cluster != status.ray_cluster_name {
            return false;
        }
        if !self.job_id.is_empty() {
            return self.job_id == status.job_id;
        }
        // The record has no id if the user supplies one, which arrives later. Any id in the status then matches, unless
        // an earlier attempt has spent it. A record that has ended lists its own id among the spent ones too.
        let is_id_of_earlier_attempt = self.ended.is_none() && self.spent_job_ids.contains(&status.job_id);
        !is_id_of_earlier_attempt
    }
}

/// Returns the name of the SubmissionMode with which a seal begins, and does not verify the seal. The name is empty for
/// a default mode.
pub fn seal_owner(seal: &str) -> &str {
    seal.split(':').next().unwrap_or_default()
}

/// Returns the mode in the record of the job's present or finished attempt. For a job that is between attempts or has
/// no current record, returns the mode in the spec, which the next attempt would get.
pub fn mode_of(job: &RayJob) -> String {
    let is_between_attempts = matches!(
        job.status.phase,
        Phase::New | Phase::Suspended | Phase::ValidationFailed
    );
    if !is_between_attempts
        && let Some(record) = AttemptRecord::stored(job)
        && record.number > 0
        && record.is_current(job)
    {
        return record.mode;
    }
    mode_in_spec(job)
}

/// Returns `spec.submissionMode`, or the empty string if that does not parse. It parses only the one field, so that an
/// error elsewhere in the spec does not hide it.
fn mode_in_spec(job: &RayJob) -> String {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ModeOnly {
        #[serde(default = "super::spec::default_mode")]
        submission_mode: String,
    }
    match job.spec.parse("spec") {
        Ok(ModeOnly { submission_mode }) => submission_mode,
        Err(_) => String::new(),
    }
}

//! How a decision finds the guest for a job.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::guest::{Fault, Guest};
use rayprism_api::{AttemptRecord, RayJob};

use crate::cause::{Cause, CauseKind};

pub trait Modes {
    /// Returns the revision that a new attempt gets.
    fn current(&self, job: &RayJob, mode: &str) -> Resolution;

    /// Returns the revision that an attempt is pinned to. The job's author can write a pin, so it counts only if it is
    /// what the job would get anyway, or if its seal shows that the job once got it.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution;

    /// Returns proof that `record.admitted` is what the policies have set for the attempt that started at that time.
    /// It is empty where there is no key to make it with, as outside the operator.
    fn admission_seal(&self, _job_uid: &str, _started: Timestamp, _record: &AttemptRecord) -> String {
        String::new()
    }

    /// Returns whether the record of the job's attempt has that proof, or needs none.
    fn has_valid_admission_seal(&self, _job: &RayJob, _record: &AttemptRecord) -> bool {
        true
    }
}

#[derive(Clone)]
pub enum Resolution {
    Ready {
        guest: Arc<dyn Guest>,
        /// The proof, for the attempt record, that the operator gave the job this revision.
        seal: String,
    },
    /// The job must wait, for this cause. It is woken when the wait is over.
    Loading(Cause),
    /// There is no such mode.
    Unknown { known: Vec<String> },
    /// The SubmissionMode of this name forbids the mode here.
    Disabled { by: String },
    /// The mode exists, and has no guest for this cause.
    Broken(Cause),
}

/// Why a job's guest gives no plan: it has failed, or there is none to call.
#[derive(Clone)]
pub(super) struct GuestFailure {
    pub fault: Fault,
    pub kind: CauseKind,
}

impl GuestFailure {
    pub fn unavailable(cause: Cause) -> Self {
        Self {
            fault: Fault::Unavailable(cause.message),
            kind: cause.kind,
        }
    }
}

impl From<Fault> for GuestFailure {
    fn from(fault: Fault) -> Self {
        let kind = match fault {
            Fault::KindNotAllowed(_) => CauseKind::KindNotAllowed,
            _ => CauseKind::ModeFault,
        };
        Self { fault, kind }
    }
}

pub(super) fn disabled(by: &str, mode: &str) -> Cause {
    CauseKind::ModeDisabled.because(format!("SubmissionMode {by} disables {mode} in this namespace"))
}

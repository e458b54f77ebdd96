//! How an attempt has ended.

use rayprism_api::guest::{self, JobRecord, Retry};
use rayprism_api::{JobStatus, Reason};

use crate::cause::{Cause, CauseKind};

pub(super) struct AttemptResult {
    pub failed: bool,
    pub reason: Option<Reason>,
    pub cause: Cause,
    /// If this is set, it replaces the last status that Ray gave.
    pub job_status: Option<JobStatus>,
    pub retry: Retry,
    /// Whether the failure is retried whatever `backoffLimit` says, and does not count against it.
    pub is_retry_free: bool,
}

impl AttemptResult {
    /// Returns a failure that may be retried on a new cluster.
    pub fn failure(reason: Reason, cause: Cause) -> Self {
        Self {
            failed: true,
            reason: Some(reason),
            cause,
            job_status: None,
            retry: Retry::NewCluster,
            is_retry_free: false,
        }
    }

    pub fn without_retry(self) -> Self {
        Self {
            retry: Retry::Never,
            ..self
        }
    }

    pub fn lost() -> Self {
        let cause = CauseKind::HeadLost.because("The job was lost with its head.");
        Self {
            job_status: Some(JobStatus::Failed),
            ..Self::failure(Reason::AppFailed, cause)
        }
    }

    /// Returns the result that Ray has given. Only FAILED is a failure, so a job that was stopped is Complete.
    pub fn from_ray(job: &JobRecord) -> Self {
        let failed = job.status == JobStatus::Failed;
        Self {
            failed,
            reason: failed.then_some(Reason::AppFailed),
            cause: CauseKind::Unknown.because(&job.message),
            job_status: None,
            retry: Retry::NewCluster,
            is_retry_free: false,
        }
    }

    /// Returns the result that a guest has given. `cause` and `job_status` are what the job's status has so far.
    pub fn from_plan(planned: &guest::Status, cause: Cause, job_status: Option<JobStatus>) -> Self {
        let failed = planned.phase == guest::Phase::Failed;
        // Other tools read success from `jobStatus` alone, so a mode that runs no Ray job needs one too.
        let lacks_success = !failed && !job_status.is_some_and(JobStatus::is_final);
        Self {
            failed,
            reason: planned.reason.or(failed.then_some(Reason::AppFailed)),
            cause,
            job_status: planned.job_status.or(lacks_success.then_some(JobStatus::Succeeded)),
            retry: planned.retry,
            is_retry_free: false,
        }
    }
}

//! How an attempt ends.

use rayprism_api::guest::{self, JobRecord, Retry};
use rayprism_api::{JobStatus, RayJobStatus, Reason};

pub(super) struct Verdict {
    pub failed: bool,
    pub reason: Option<Reason>,
    pub message: String,
    /// In place of the last one from Ray.
    pub job_status: Option<JobStatus>,
    pub retry: Retry,
}

impl Verdict {
    pub fn failure(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            failed: true,
            reason: Some(reason),
            message: message.into(),
            job_status: None,
            retry: Retry::NewCluster,
        }
    }

    pub fn without_retry(self) -> Self {
        Self {
            retry: Retry::Never,
            ..self
        }
    }

    pub fn lost() -> Self {
        Self {
            job_status: Some(JobStatus::Failed),
            ..Self::failure(Reason::AppFailed, "The job was lost with its head.")
        }
    }

    pub fn of_result(result: &JobRecord) -> Self {
        let failed = result.status == JobStatus::Failed;
        Self {
            failed,
            reason: failed.then_some(Reason::AppFailed),
            ..Self::failure(Reason::AppFailed, &result.message)
        }
    }

    pub fn of_plan(planned: &guest::Status, status: &RayJobStatus) -> Self {
        let failed = planned.phase == guest::Phase::Failed;
        // Other tools read success from `jobStatus` alone, so a mode with no Ray job needs one too.
        let implied = (!failed && !status.job_status.is_some_and(JobStatus::is_final)).then_some(JobStatus::Succeeded);
        Self {
            failed,
            reason: planned.reason.or(failed.then_some(Reason::AppFailed)),
            message: status.message.clone(),
            job_status: planned.job_status.or(implied),
            retry: planned.retry,
        }
    }
}

//! Ending an attempt: the counters, and whether another follows.

use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::{self, JobRecord, Retry};
use rayprism_api::job::{Failure, JobStatus, Phase, REMEMBERED_FAILURES, RayJobStatus, Reason};
use rayprism_api::text::keep_end;

use super::Pass;

/// The record travels with every write of the job, so it keeps only the end of each message.
const REMEMBERED_MESSAGE_BYTES: usize = 200;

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
        Self { failed: true, reason: Some(reason), message: message.into(), job_status: None, retry: Retry::NewCluster }
    }

    pub fn without_retry(self) -> Self {
        Self { retry: Retry::Never, ..self }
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

impl Pass<'_> {
    pub(super) fn conclude(&mut self, verdict: Verdict) {
        let status = &mut self.status;
        status.reason = verdict.reason.map(|reason| reason.to_string()).unwrap_or_default();
        status.message = verdict.message;
        status.job_status = verdict.job_status.or(status.job_status);
        status.job_status_check_failure_start_time = None;
        status.failed = status.failed.saturating_add(verdict.failed.into());
        if verdict.failed && verdict.retry != Retry::Never && status.failed <= self.spec.backoff_limit {
            self.remember_failure();
            self.record.keep_cluster = verdict.retry == Retry::SameCluster;
            return self.end_attempt(Phase::Retrying);
        }
        status.phase = if verdict.failed { Phase::Failed } else { Phase::Complete };
        status.succeeded = (!verdict.failed && status.job_status == Some(JobStatus::Succeeded)).into();
        status.end_time = Some(whole_seconds(self.seen.now));
        self.task = None;
    }

    fn remember_failure(&mut self) {
        let (attempt, failures) = (self.record.number, &mut self.record.failures);
        failures.retain(|earlier| earlier.attempt != attempt);
        let message = keep_end(self.status.message.trim(), REMEMBERED_MESSAGE_BYTES);
        failures.push(Failure { attempt, reason: self.status.reason.clone(), message });
        failures.drain(..failures.len().saturating_sub(REMEMBERED_FAILURES));
    }

    /// For an attempt that another may follow.
    pub(super) fn end_attempt(&mut self, phase: Phase) {
        self.status.phase = phase;
        self.record.ended = Some(whole_seconds(self.seen.now).0);
        self.task = None;
    }
}

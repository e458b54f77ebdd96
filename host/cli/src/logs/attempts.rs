//! Says which attempt a job is in, how far that has come, and what follows it.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::{AttemptRecord, JobStatus, Phase, RayJob};
use rayprism_operator::logs::LogId;

use crate::live::Live;
use crate::{outcome, output};

/// The interval can be short, since each poll only reads the cache.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// What follows an attempt.
pub enum AfterAttempt {
    NextAttempt,
    JobOver(Arc<RayJob>),
    JobDeleted,
}

/// Returns the number of the attempt that the job's status describes. The first is 1.
pub fn latest_attempt(job: &RayJob) -> u32 {
    // A job that has yet to start, or that KubeRay ran, has no record.
    let from_record = match AttemptRecord::stored(job) {
        Some(record) if is_ahead_of_status(&record, job) => record.number.saturating_sub(1),
        Some(record) => record.number,
        None => 0,
    };
    // Without a record, the number of failures is all that there is to go by.
    let failed_attempts = job.status.failed.unsigned_abs();
    from_record.max(failed_attempts).max(1)
}

/// Says whether the record is of a new attempt that the status does not describe yet, since the record is saved first.
fn is_ahead_of_status(record: &AttemptRecord, job: &RayJob) -> bool {
    record.ended.is_none() && !record.is_current(job) && !job.status.phase.is_final()
}

/// Returns the job that a log belongs to, unless it has been deleted. A new job of the same name does not count.
pub fn job_of_log(live: &Live, id: &LogId) -> Option<Arc<RayJob>> {
    let job = live.job(&id.namespace, &id.job).ok();
    job.filter(|job| job.metadata.uid == id.uid)
}

/// Says whether the job's latest attempt is running or has yet to start, so that its log may still grow.
pub fn may_yet_run(job: &RayJob) -> bool {
    match job.status.phase {
        Phase::New => true,
        // To resume a job that has run starts another attempt. Only one that never started still has its first ahead.
        Phase::Suspended => AttemptRecord::stored(job).is_none_or(|record| record.number == 0),
        Phase::ValidationFailed => !outcome::is_over(job),
        phase => phase.is_active(),
    }
}

/// Says whether the job has no log because its driver has yet to start.
pub fn is_yet_to_start(job: &RayJob) -> bool {
    let has_no_driver = matches!(job.status.job_status, None | Some(JobStatus::Pending));
    let was_never_accepted = job.status.phase == Phase::ValidationFailed && job.status.failed == 0;
    has_no_driver && (was_never_accepted || may_yet_run(job))
}

/// Waits until the job is past the attempt of `id`, over or deleted, and meanwhile tells the user why the log has
/// paused.
pub async fn wait_for_what_follows(live: &Live, id: &LogId) -> AfterAttempt {
    let mut last_message = String::new();
    loop {
        let Some(job) = job_of_log(live, id) else {
            return AfterAttempt::JobDeleted;
        };
        if let Some(message) = describe_pause(&job, id.attempt)
            && message != last_message
        {
            output::progress(&message);
            last_message = message;
        }
        if latest_attempt(&job) > id.attempt {
            return AfterAttempt::NextAttempt;
        }
        if outcome::is_over(&job) {
            return AfterAttempt::JobOver(job);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Says that the job is suspended, or that its record lists `attempt` as failed. Otherwise it returns `None`.
fn describe_pause(job: &RayJob, attempt: u32) -> Option<String> {
    if job.status.phase == Phase::Suspended {
        return Some("The job is suspended. Waiting for it to be resumed".to_owned());
    }
    let record = AttemptRecord::stored(job)?;
    let failure = record.failures.iter().find(|failure| failure.attempt == attempt)?;
    Some(format!(
        "Attempt {attempt} has failed ({}), and another follows",
        failure.reason
    ))
}

#[cfg(test)]
mod tests {
    use rayprism_api::keys;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_free_retry_without_a_message_is_an_attempt_like_any_other() {
        let failure = json!({"attempt": 1, "reason": "AppFailed", "message": "", "cause": "HeadLost", "isFree": true});
        let record = json!({"uid": "uid", "number": 5, "jobId": "id", "failures": [failure]}).to_string();
        let metadata = json!({"name": "job", "uid": "uid", "annotations": {keys::ATTEMPT: record}});
        let status = json!({"jobDeploymentStatus": "Running", "jobId": "id"});
        let job = json!({"metadata": metadata, "spec": {}, "status": status});
        let job: RayJob = serde_json::from_str(&job.to_string()).unwrap();

        assert_eq!(latest_attempt(&job), 5);
        assert_eq!(
            describe_pause(&job, 1).unwrap(),
            "Attempt 1 has failed (AppFailed), and another follows"
        );
    }

    #[test]
    fn an_attempt_counts_once_the_status_describes_it() {
        let record = json!({"uid": "uid", "number": 2, "jobId": "second", "cluster": "shared"}).to_string();
        for (phase, job_id, expected) in [("Retrying", "first", 1), ("Initializing", "second", 2)] {
            let status =
                json!({"jobDeploymentStatus": phase, "jobId": job_id, "rayClusterName": "shared", "failed": 1});
            let metadata = json!({"name": "job", "uid": "uid", "annotations": {keys::ATTEMPT: record}});
            let job = json!({"metadata": metadata, "spec": {}, "status": status});
            let job: RayJob = serde_json::from_str(&job.to_string()).unwrap();
            assert_eq!(latest_attempt(&job), expected, "{phase}");
        }
    }
}

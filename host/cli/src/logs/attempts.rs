//! Which attempt a job is in, and what comes after it.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::{AttemptRecord, Phase, RayJob};
use rayprism_operator::logs::LogId;

use crate::live::Live;
use crate::{outcome, output};

/// This only looks at the cache.
const PAUSE: Duration = Duration::from_millis(250);

/// What follows an attempt.
pub enum Sequel {
    NextAttempt,
    /// The job, which is over.
    End(Arc<RayJob>),
    Deletion,
}

/// The attempt that the job's status describes. A job that has yet to start, or that KubeRay ran, has no record.
pub fn latest_attempt(job: &RayJob) -> u32 {
    let recorded = AttemptRecord::stored(job).map_or(0, |record| {
        // A new attempt's record is saved before its status, which still names the earlier attempt's job in Ray.
        let is_ahead = record.ended.is_none() && !record.is_current(job) && !job.status.phase.is_final();
        record.number.saturating_sub(is_ahead.into())
    });
    recorded.max(job.status.failed.unsigned_abs()).max(1)
}

/// Waits for it, and tells the user why the log has paused.
pub async fn sequel_of(live: &Live, id: &LogId) -> Sequel {
    let attempt = id.attempt;
    let mut last_news = None;
    loop {
        let Some(job) = live
            .job(&id.namespace, &id.job)
            .ok()
            .filter(|job| job.metadata.uid == id.uid)
        else {
            return Sequel::Deletion;
        };
        let news = news_of(&job, attempt);
        if news.is_some() && news != last_news {
            news.iter().for_each(output::progress);
            last_news = news;
        }
        if latest_attempt(&job) > attempt {
            return Sequel::NextAttempt;
        }
        if outcome::is_over(&job) {
            return Sequel::End(job);
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn news_of(job: &RayJob, attempt: u32) -> Option<String> {
    if job.status.phase == Phase::Suspended {
        return Some("The job is suspended. Waiting for it to be resumed".to_owned());
    }
    let failure = AttemptRecord::stored(job)?
        .failures
        .into_iter()
        .find(|failure| failure.attempt == attempt)?;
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
    fn an_attempt_counts_once_the_status_describes_it() {
        let record = json!({"uid": "uid", "number": 2, "jobId": "second", "cluster": "shared"}).to_string();
        for (phase, job_id, expected) in [("Retrying", "first", 1), ("Initializing", "second", 2)] {
            let status =
                json!({"jobDeploymentStatus": phase, "jobId": job_id, "rayClusterName": "shared", "failed": 1});
            let metadata = json!({"name": "job", "uid": "uid", "annotations": {keys::ATTEMPT: record}});
            let job = json!({"metadata": metadata, "spec": {}, "status": status});
            assert_eq!(
                latest_attempt(&serde_json::from_str(&job.to_string()).unwrap()),
                expected,
                "{phase}"
            );
        }
    }
}

//! The gauges that are read off the RayJobs at each scrape.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::registry::Registry;
use rayprism_api::{AttemptRecord, JobStatus, Phase, RayJob};
use rayprism_core::{Cause, CauseKind};

use super::families::{Gauges, add, labels};

/// A job that has waited for less is not worth a series of its own.
const BLOCKED_AFTER_SECONDS: i64 = 60;

pub(super) fn register_counts(registry: &mut Registry, jobs: &[Arc<RayJob>]) {
    let by_phase: Gauges = add(registry, "jobs", "RayJobs in each phase");
    let by_namespace: Gauges = add(registry, "namespace_jobs", "RayJobs in each namespace and phase");
    for job in jobs {
        let phase = job.status.phase.to_string();
        let namespace = &job.metadata.namespace;
        by_phase.get_or_create(&labels([("phase", &phase)])).inc();
        by_namespace
            .get_or_create(&labels([("namespace", namespace), ("phase", &phase)]))
            .inc();
    }
}

pub(super) fn register_causes(registry: &mut Registry, jobs: &[Arc<RayJob>]) {
    let by_cause: Gauges = add(
        registry,
        "waiting_jobs",
        "Unfinished RayJobs whose status names this cause",
    );
    for job in jobs.iter().filter(|job| !job.status.phase.is_final()) {
        let kind = Cause::from_status(&job.status.message).kind;
        if kind != CauseKind::Unknown {
            let series = labels([("namespace", &job.metadata.namespace), ("cause", kind.name())]);
            by_cause.get_or_create(&series).inc();
        }
    }
}

/// Adds a series for each job that has been unable to go on for at least `BLOCKED_AFTER_SECONDS`.
pub(super) fn register_blocked(registry: &mut Registry, jobs: &[Arc<RayJob>], now: Timestamp) {
    let help = "How long a job has been unable to go on, from a minute up";
    let blocked: Gauges = add(registry, "job_blocked_seconds", help);
    for job in jobs {
        let Some(Wait { cause, since }) = current_wait(job) else {
            continue;
        };
        let seconds = now.duration_since(since).as_secs();
        if seconds >= BLOCKED_AFTER_SECONDS {
            let metadata = &job.metadata;
            let series = labels([
                ("namespace", &metadata.namespace),
                ("name", &metadata.name),
                ("cause", cause),
            ]);
            blocked.get_or_create(&series).set(seconds);
        }
    }
}

/// What keeps a job from going on.
struct Wait {
    /// The value of the label `cause`.
    cause: &'static str,
    since: Timestamp,
}

/// Returns what the job waits for, if anything, and since when: its teardown, its start in Ray, or an answer from Ray.
fn current_wait(job: &RayJob) -> Option<Wait> {
    let status = &job.status;
    let wait = |cause, since| Some(Wait { cause, since });
    if let Some(deleted) = &job.metadata.deletion_timestamp {
        return wait("Teardown", deleted.0);
    }
    let started = status.start_time.as_ref().or(job.metadata.creation_timestamp.as_ref());
    let has_started_in_ray = !matches!(status.job_status, None | Some(JobStatus::Pending));
    match status.phase {
        // A job that another controller manages has no status of ours.
        Phase::New if status.observed_generation == 0 => None,
        Phase::New if Cause::from_status(&status.message).kind.is_chosen_wait() => None,
        Phase::New | Phase::Initializing => wait("NotStarted", started?.0),
        Phase::Running => match &status.job_status_check_failure_start_time {
            Some(silent_since) => wait("RayUnreachable", silent_since.0),
            None if has_started_in_ray => None,
            None => wait("NotStarted", started?.0),
        },
        Phase::Retrying | Phase::Suspending => wait("Teardown", AttemptRecord::stored(job)?.ended?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unfinished_jobs_are_counted_by_the_kind_of_their_cause_whatever_its_words() {
        let jobs = [
            ("Initializing", "no image [ImagePull]"),
            ("Initializing", "in other words [ImagePull]"),
            ("Failed", "no image [ImagePull]"),
            ("Running", "Job is currently running."),
        ]
        .map(|(phase, message)| json!({"jobDeploymentStatus": phase, "message": message}))
        .map(|status| json!({"metadata": {"namespace": "n"}, "status": status}))
        .map(|job| Arc::new(serde_json::from_value(job).unwrap()));
        let mut registry = Registry::default();
        register_causes(&mut registry, &jobs);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();

        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(series, [r#"waiting_jobs{namespace="n",cause="ImagePull"} 2"#]);
    }

    #[test]
    fn only_a_job_that_has_been_blocked_for_a_minute_has_a_series() {
        let early = "2026-01-01T00:00:00Z";
        let late = "2026-01-01T00:09:30Z";
        let jobs = [
            (
                "unstarted",
                json!({"jobDeploymentStatus": "Initializing", "startTime": early}),
            ),
            (
                "young",
                json!({"jobDeploymentStatus": "Initializing", "startTime": late}),
            ),
            (
                "silent",
                json!({"jobDeploymentStatus": "Running", "jobStatusCheckFailureStartTime": early}),
            ),
            (
                "healthy",
                json!({"jobDeploymentStatus": "Running", "jobStatus": "RUNNING", "startTime": early}),
            ),
            (
                "held",
                json!({"observedGeneration": 1, "startTime": early, "message": "Not yet [HeldBySupervisor]"}),
            ),
            (
                "delayed",
                json!({"observedGeneration": 1, "startTime": early, "message": "Later [RetryDelayed]"}),
            ),
            (
                "refused",
                json!({"observedGeneration": 1, "startTime": early, "message": "No [QuotaExceeded]"}),
            ),
            (
                "queued",
                json!({"jobDeploymentStatus": "Suspended", "startTime": early}),
            ),
        ]
        .map(|(name, status)| json!({"metadata": {"namespace": "n", "name": name}, "status": status}))
        .map(|job| Arc::new(serde_json::from_value(job).unwrap()));
        let mut registry = Registry::default();
        register_counts(&mut registry, &jobs);
        register_blocked(&mut registry, &jobs, "2026-01-01T00:10:00Z".parse().unwrap());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();

        let mut blocked: Vec<_> = text.lines().filter(|line| line.starts_with("job_blocked")).collect();
        blocked.sort_unstable();
        let expected = [
            r#"job_blocked_seconds{namespace="n",name="refused",cause="NotStarted"} 600"#,
            r#"job_blocked_seconds{namespace="n",name="silent",cause="RayUnreachable"} 600"#,
            r#"job_blocked_seconds{namespace="n",name="unstarted",cause="NotStarted"} 600"#,
        ];
        assert_eq!(blocked, expected);
        assert!(
            text.contains(r#"namespace_jobs{namespace="n",phase="Running"} 2"#),
            "{text}"
        );
    }
}

//! Gauges that are read off the RayJobs at each scrape.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::{AttemptRecord, JobStatus, Phase, RayJob};

use super::{Labels, labels};

/// A job that has waited for less is not worth a series of its own.
const BLOCKED_AFTER_SECONDS: i64 = 60;

/// `now` is given on the leader, which alone reports single jobs, so that each alert fires once.
pub(super) fn register(registry: &mut Registry, jobs: &[Arc<RayJob>], now: Option<Timestamp>) {
    let [by_phase, by_namespace, blocked] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
    for job in jobs {
        let (namespace, phase) = (
            ("namespace", job.metadata.namespace.as_str()),
            job.status.phase.to_string(),
        );
        by_phase.get_or_create(&labels([("phase", &phase)])).inc();
        by_namespace
            .get_or_create(&labels([namespace, ("phase", &phase)]))
            .inc();
        let waited = now
            .zip(blocked_since(job))
            .map(|(now, (cause, since))| (cause, now.duration_since(since).as_secs()));
        if let Some((cause, seconds)) = waited.filter(|(_, seconds)| *seconds >= BLOCKED_AFTER_SECONDS) {
            blocked
                .get_or_create(&labels([namespace, ("name", &job.metadata.name), ("cause", cause)]))
                .set(seconds);
        }
    }
    registry.register("jobs", "RayJobs in each phase", by_phase);
    registry.register("namespace_jobs", "RayJobs in each namespace and phase", by_namespace);
    registry.register(
        "job_blocked_seconds",
        "How long a job has been unable to go on, from a minute up",
        blocked,
    );
}

fn blocked_since(job: &RayJob) -> Option<(&'static str, Timestamp)> {
    let (metadata, status) = (&job.metadata, &job.status);
    let started = status.start_time.as_ref().or(metadata.creation_timestamp.as_ref());
    match status.phase {
        _ if let Some(deleted) = &metadata.deletion_timestamp => Some(("Teardown", deleted.0)),
        Phase::Retrying | Phase::Suspending => Some(("Teardown", AttemptRecord::stored(job)?.ended?)),
        Phase::Running if let Some(since) = &status.job_status_check_failure_start_time => {
            Some(("RayUnreachable", since.0))
        }
        // A job that another controller manages has no status of ours.
        Phase::New if status.observed_generation == 0 => None,
        Phase::New | Phase::Initializing => Some(("NotStarted", started?.0)),
        Phase::Running if matches!(status.job_status, None | Some(JobStatus::Pending)) => {
            Some(("NotStarted", started?.0))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_job_that_has_been_blocked_for_a_minute_has_a_series() {
        let (early, late) = ("2026-01-01T00:00:00Z", "2026-01-01T00:09:30Z");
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
                "queued",
                json!({"jobDeploymentStatus": "Suspended", "startTime": early}),
            ),
        ]
        .map(|(name, status)| json!({"metadata": {"namespace": "n", "name": name}, "status": status}))
        .map(|job| Arc::new(serde_json::from_value(job).unwrap()));
        let (mut registry, mut text) = (Registry::default(), String::new());
        register(&mut registry, &jobs, "2026-01-01T00:10:00Z".parse().ok());
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();

        let mut blocked: Vec<_> = text.lines().filter(|line| line.starts_with("job_blocked")).collect();
        blocked.sort_unstable();
        let expected = [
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

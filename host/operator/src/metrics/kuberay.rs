//! KubeRay's metrics for each resource, for the dashboards that were built on them.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::condition::{PROVISIONED, READY, UPGRADE_IN_PROGRESS};
use rayprism_api::supervision::{RecordedRetry, RetryKind, SupervisionRecord};
use rayprism_api::{AttemptRecord, Kind, Meta, Phase, RayJob, keys};

use super::families::{Labels, add, labels};
use crate::kube::cache::{Cache, Change, Item};

pub(super) fn register(registry: &mut Registry, cache: &Cache, retried: &RetriedAttempts) {
    register_clusters(registry, cache);
    register_services(registry, cache);
    register_jobs(registry, cache, retried);
}

fn register_clusters(registry: &mut Registry, cache: &Cache) {
    let info = ResourceGauge::add(registry, "cluster_info", "A RayCluster exists");
    let provisioned = ResourceGauge::add(
        registry,
        "cluster_condition_provisioned",
        "Whether all of a cluster's Pods have been ready",
    );
    let provisioning_time = ResourceGauge::add(
        registry,
        "cluster_provisioned_duration_seconds",
        "Time until they first were",
    );

    let clusters = cache.all(&Kind::RAY_CLUSTER);
    for cluster in clusters.into_iter().filter_map(Item::try_as_cluster) {
        let metadata = &cluster.metadata;
        let owner_kind = metadata.label(keys::ORIGIN_KIND).unwrap_or("None");
        info.set(metadata, labels([("owner_kind", owner_kind)]), 1.0);

        let provisioned_at = match cluster.status.conditions.get(PROVISIONED) {
            Some(condition) if condition.status == "True" => Some(condition.last_transition_time.0),
            _ => None,
        };
        provisioned.set_condition(metadata, provisioned_at.is_some());
        if let Some(provisioned_at) = provisioned_at
            && let Some(created) = &metadata.creation_timestamp
        {
            let seconds = provisioned_at.duration_since(created.0).as_secs_f64();
            provisioning_time.set(metadata, Labels::new(), seconds);
        }
    }
}

fn register_services(registry: &mut Registry, cache: &Cache) {
    let info = ResourceGauge::add(registry, "service_info", "A RayService exists");
    let ready = ResourceGauge::add(
        registry,
        "service_condition_ready",
        "Whether a RayService takes requests",
    );
    let upgrading = ResourceGauge::add(
        registry,
        "service_condition_upgrade_in_progress",
        "Whether a new cluster is to take it over",
    );

    let services = cache.all(&Kind::RAY_SERVICE);
    for service in services.into_iter().filter_map(Item::try_as_service) {
        let conditions = &service.status.conditions;
        info.set(&service.metadata, Labels::new(), 1.0);
        ready.set_condition(&service.metadata, conditions.is_true(READY));
        upgrading.set_condition(&service.metadata, conditions.is_true(UPGRADE_IN_PROGRESS));
    }
}

fn register_jobs(registry: &mut Registry, cache: &Cache, retried: &RetriedAttempts) {
    let info = ResourceGauge::add(registry, "job_info", "A RayJob exists");
    let deployment_status = ResourceGauge::add(registry, "job_deployment_status", "A RayJob's phase");
    let execution_time = ResourceGauge::add(
        registry,
        "job_execution_duration_seconds",
        "Time of an attempt that has ended",
    );

    for job in cache.jobs() {
        let phase = job.status.phase.to_string();
        info.set(&job.metadata, Labels::new(), 1.0);
        deployment_status.set(&job.metadata, labels([("deployment_status", &phase)]), 1.0);

        let mut attempts = retried.of(&job);
        attempts.extend(final_attempt(&job));
        for attempt in attempts {
            let series = labels([
                ("job_deployment_status", &attempt.phase.to_string()),
                ("retry_count", &attempt.earlier_retries.to_string()),
            ]);
            execution_time.set(&job.metadata, series, attempt.seconds);
        }
    }
}

/// A gauge each of whose series is about one resource, and is labelled with its name, namespace and UID.
struct ResourceGauge(Family<Labels, Gauge<f64, AtomicU64>>);

impl ResourceGauge {
    fn add(registry: &mut Registry, name: &str, help: &str) -> Self {
        Self(add(registry, name, help))
    }

    fn set(&self, resource: &Meta, more_labels: Labels, value: f64) {
        let mut series = labels([
            ("name", &resource.name),
            ("namespace", &resource.namespace),
            ("uid", &resource.uid),
        ]);
        series.extend(more_labels);
        self.0.get_or_create(&series).set(value);
    }

    /// KubeRay puts the truth of a condition in a label, and gives the series the value 1.
    fn set_condition(&self, resource: &Meta, is_true: bool) {
        self.set(resource, labels([("condition", &is_true.to_string())]), 1.0);
    }
}

#[derive(Clone)]
struct EndedAttempt {
    /// The phase that the job was in once the attempt had ended.
    phase: Phase,
    earlier_retries: i32,
    seconds: f64,
}

/// Returns the last attempt of a job that has ended.
fn final_attempt(job: &RayJob) -> Option<EndedAttempt> {
    let status = &job.status;
    let ended = status.end_time.as_ref()?;
    // `failed` counts the last attempt too, if that has failed.
    let counted_retries = if status.phase == Phase::Failed {
        status.failed - 1
    } else {
        status.failed
    };
    Some(EndedAttempt {
        phase: status.phase,
        earlier_retries: counted_retries.saturating_add(earlier_free_retries(job)),
        seconds: seconds_since_start(job, ended.0)?,
    })
}

/// Returns the attempt that ended as the job went from `old` to `new`, if the job is to be retried.
fn retried_attempt(old: &RayJob, new: &RayJob) -> Option<EndedAttempt> {
    if !old.status.phase.is_active() || new.status.phase != Phase::Retrying {
        return None;
    }
    let ended = AttemptRecord::stored(new)?.ended?;
    Some(EndedAttempt {
        phase: Phase::Retrying,
        earlier_retries: old.status.failed.saturating_add(earlier_free_retries(new)),
        seconds: seconds_since_start(new, ended)?,
    })
}

/// Returns how many retries before the job's latest attempt were free, and so are not in `status.failed`.
fn earlier_free_retries(job: &RayJob) -> i32 {
    let Some(record) = SupervisionRecord::unverified(&job.metadata) else {
        return 0;
    };
    let attempt = AttemptRecord::stored(job).unwrap_or_default().number;
    let is_of_latest = |retry: &RecordedRetry| retry.attempt == attempt && retry.kind == RetryKind::Free;
    let of_latest = u32::from(record.retry.as_ref().is_some_and(is_of_latest));
    i32::try_from(record.free_retries.saturating_sub(of_latest)).unwrap_or(i32::MAX)
}

fn seconds_since_start(job: &RayJob, end: Timestamp) -> Option<f64> {
    let started = job.status.start_time.as_ref()?;
    Some(end.duration_since(started.0).as_secs_f64())
}

/// Remembers the attempts that were retried. They are the one thing here that the resources do not hold.
#[derive(Default)]
pub(super) struct RetriedAttempts {
    by_job_uid: Mutex<HashMap<String, Vec<EndedAttempt>>>,
}

impl RetriedAttempts {
    /// Remembers the attempt that has ended if a job has just gone to Retrying, and forgets those of a job that is
    /// gone.
    pub fn observe(&self, change: &Change) {
        let Some(Item::Job(old)) = &change.old else {
            return;
        };
        let uid = &old.metadata.uid;
        match &change.new {
            Some(Item::Job(new)) if new.metadata.uid == *uid => {
                if let Some(attempt) = retried_attempt(old, new) {
                    self.by_job_uid.lock().entry(uid.clone()).or_default().push(attempt);
                }
            }
            // The job has gone, or another has taken its name.
            _ => {
                self.by_job_uid.lock().remove(uid);
            }
        }
    }

    fn of(&self, job: &RayJob) -> Vec<EndedAttempt> {
        let by_job_uid = self.by_job_uid.lock();
        by_job_uid.get(&job.metadata.uid).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_free_retry_counts_among_the_earlier_ones_from_the_next_attempt_on() {
        for (attempt, expected) in [(3, 2), (4, 3)] {
            let record = json!({"uid": "u", "freeRetries": 2, "retry": {"attempt": 3, "kind": "free"}});
            let attempt = AttemptRecord {
                uid: "u".to_owned(),
                number: attempt,
                ..AttemptRecord::default()
            };
            let annotations = json!({
                keys::SUPERVISION: json!({"record": record}).to_string(),
                keys::ATTEMPT: json!(attempt).to_string(),
            });
            let time = "2026-01-01T00:00:00Z";
            let status = json!({"jobDeploymentStatus": "Complete", "failed": 1, "startTime": time, "endTime": time});
            let job = json!({"metadata": {"uid": "u", "annotations": annotations}, "status": status});
            let ended = final_attempt(&serde_json::from_value(job).unwrap()).unwrap();
            assert_eq!(ended.earlier_retries, expected);
        }
    }
}

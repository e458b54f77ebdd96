//! KubeRay's metrics for each resource, for the dashboards that were built on them.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::condition::{PROVISIONED, READY, UPGRADE_IN_PROGRESS};
use rayprism_api::{AttemptRecord, Kind, Meta, Phase, RayJob, keys};

use super::{Labels, add, labels};
use crate::kube::cache::{Cache, Change, Item};

type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// The one thing that the resources do not hold: how long the attempts took that were retried. By the job's UID.
#[derive(Default)]
pub(super) struct History(Mutex<HashMap<String, Vec<(i32, f64)>>>);

impl History {
    pub fn observe(&self, change: &Change) {
        match (&change.old, &change.new) {
            (Some(Item::Job(old)), new) if new.as_ref().is_none_or(|new| new.metadata().uid != old.metadata.uid) => {
                self.0.lock().remove(&old.metadata.uid);
            }
            (Some(Item::Job(old)), Some(Item::Job(new)))
                if old.status.phase.is_active() && new.status.phase == Phase::Retrying =>
            {
                let took = AttemptRecord::stored(new).and_then(|record| running_time(new, record.ended?));
                let mut history = self.0.lock();
                history
                    .entry(new.metadata.uid.clone())
                    .or_default()
                    .extend(took.map(|took| (old.status.failed, took)));
            }
            _ => {}
        }
    }

    pub fn register(&self, registry: &mut Registry, cache: &Cache) {
        let mut gauges = |name: &str, help: &str| {
            let family: Gauges = add(registry, name, help);
            move |of: &Meta, extra: Labels, value: f64| {
                let identity = labels([("name", &of.name), ("namespace", &of.namespace), ("uid", &of.uid)]);
                family.get_or_create(&[identity, extra].concat()).set(value);
            }
        };
        let info = gauges("cluster_info", "A RayCluster exists");
        let provisioned = gauges(
            "cluster_condition_provisioned",
            "Whether all of a cluster's Pods have been ready",
        );
        let provisioning = gauges("cluster_provisioned_duration_seconds", "Time until they first were");
        for cluster in cache
            .all(&Kind::RAY_CLUSTER)
            .into_iter()
            .filter_map(Item::try_as_cluster)
        {
            let of = &cluster.metadata;
            let done = cluster
                .status
                .conditions
                .get(PROVISIONED)
                .filter(|condition| condition.status == "True");
            info(
                of,
                labels([("owner_kind", of.label(keys::ORIGIN_KIND).unwrap_or("None"))]),
                1.0,
            );
            provisioned(of, labels([("condition", &done.is_some().to_string())]), 1.0);
            if let Some((done, created)) = done.zip(of.creation_timestamp.as_ref()) {
                provisioning(
                    of,
                    Vec::new(),
                    done.last_transition_time.0.duration_since(created.0).as_secs_f64(),
                );
            }
        }

        let info = gauges("service_info", "A RayService exists");
        let ready = gauges("service_condition_ready", "Whether a RayService takes requests");
        let upgrading = gauges(
            "service_condition_upgrade_in_progress",
            "Whether a new cluster is to take it over",
        );
        for service in cache
            .all(&Kind::RAY_SERVICE)
            .into_iter()
            .filter_map(Item::try_as_service)
        {
            let holds = |name| labels([("condition", &service.status.conditions.is_true(name).to_string())]);
            info(&service.metadata, Vec::new(), 1.0);
            ready(&service.metadata, holds(READY), 1.0);
            upgrading(&service.metadata, holds(UPGRADE_IN_PROGRESS), 1.0);
        }

        let info = gauges("job_info", "A RayJob exists");
        let phase = gauges("job_deployment_status", "A RayJob's phase");
        let execution = gauges("job_execution_duration_seconds", "Time of an attempt that has ended");
        let retried = self.0.lock();
        for job in cache.jobs() {
            let (of, status) = (&job.metadata, &job.status);
            info(of, Vec::new(), 1.0);
            phase(of, labels([("deployment_status", &status.phase.to_string())]), 1.0);
            let earlier = retried
                .get(&of.uid)
                .into_iter()
                .flatten()
                .map(|(retries, took)| (Phase::Retrying, *retries, *took));
            let retries = status.failed - i32::from(status.phase == Phase::Failed);
            let last = status
                .end_time
                .as_ref()
                .and_then(|end| Some((status.phase, retries, running_time(&job, end.0)?)));
            for (phase, retries, took) in earlier.chain(last) {
                let (phase, retries) = (phase.to_string(), retries.to_string());
                execution(
                    of,
                    labels([("job_deployment_status", &phase), ("retry_count", &retries)]),
                    took,
                );
            }
        }
    }
}

fn running_time(job: &RayJob, end: Timestamp) -> Option<f64> {
    Some(end.duration_since(job.status.start_time.as_ref()?.0).as_secs_f64())
}

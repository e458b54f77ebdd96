//! Answering a scrape: the counters, and the gauges that are read at that moment.

use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::counters::Metrics;
use super::families::{Gauges, add, labels};
use super::policies::PolicyHealth;
use super::{jobs, kuberay, policies, pools, services};
use crate::kube::cache::Cache;

/// What is read at each scrape, and not counted as it happens.
pub(crate) struct Scrape<'a> {
    pub now: Timestamp,
    pub cache: &'a Cache,
    pub is_ready: bool,
    /// Each SubmissionMode's name, and whether it is ready.
    pub modes: Vec<(String, bool)>,
    /// Each namespace of `--watch-namespace`, and whether it is served.
    pub namespaces: Vec<(String, bool)>,
    pub policies: Vec<PolicyHealth>,
    /// Whether KubeRay's metrics are wanted too.
    pub with_kuberay: bool,
}

/// Returns all metrics in Prometheus's text format.
pub(crate) fn render(metrics: &Metrics, scrape: Scrape) -> String {
    let is_leader = metrics.leader.get() == 1;
    let mut gauges = Registry::default();
    register_own_gauges(gauges.sub_registry_with_prefix("rayprism"), &scrape, is_leader);
    // A sum over the replicas must count each job once, as in KubeRay, where a standby has no caches.
    if scrape.with_kuberay && is_leader {
        let registry = gauges.sub_registry_with_prefix("kuberay");
        kuberay::register(registry, scrape.cache, &metrics.retried_attempts);
    }

    let mut text = String::new();
    for registry in [&metrics.registry, &gauges] {
        // Writing to a string cannot fail.
        _ = prometheus_text::encode(&mut text, registry);
    }
    text
}

fn register_own_gauges(registry: &mut Registry, scrape: &Scrape, is_leader: bool) {
    let ready: Gauge = add(registry, "ready", "Whether this replica is ready");
    ready.set(scrape.is_ready.into());

    let mode_ready: Gauges = add(registry, "mode_ready", "Whether a SubmissionMode's spec has loaded");
    for (name, is_ready) in &scrape.modes {
        mode_ready
            .get_or_create(&labels([("name", name)]))
            .set(i64::from(*is_ready));
    }

    let all_jobs = scrape.cache.jobs();
    jobs::register_counts(registry, &all_jobs);
    // Only the leader reports single jobs, so that each alert fires once.
    let reported_jobs = if is_leader { all_jobs.as_slice() } else { &[] };
    jobs::register_causes(registry, reported_jobs);
    jobs::register_blocked(registry, reported_jobs, scrape.now);

    policies::register(registry, &scrape.policies);
    pools::register(registry, scrape.cache);
    services::register(registry, scrape.cache, is_leader);

    let served: Gauges = add(
        registry,
        "namespace_served",
        "Whether a watched namespace can be listed",
    );
    for (namespace, is_served) in &scrape.namespaces {
        served
            .get_or_create(&labels([("namespace", namespace)]))
            .set(i64::from(*is_served));
    }
}

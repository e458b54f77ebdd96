//! The types of our metrics, and shorthands for registering and labelling them.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub(super) type Labels = Vec<(&'static str, String)>;
pub(super) type Counters = Family<Labels, Counter>;
pub(super) type Gauges = Family<Labels, Gauge>;

pub(super) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    Vec::from(pairs.map(|(name, value)| (name, value.to_owned())))
}

/// Registers a new metric, and returns a handle on it.
pub(super) fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// A family of histograms of durations, with buckets from 0.1 ms to 26 s.
pub(super) struct Durations(Family<Labels, Histogram, fn() -> Histogram>);

impl Durations {
    pub fn add(registry: &mut Registry, name: &str, help: &str) -> Self {
        let new_histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        let family = Family::new_with_constructor(new_histogram);
        registry.register(name, help, family.clone());
        Self(family)
    }

    pub fn observe(&self, labels: &Labels, duration: Duration) {
        self.0.get_or_create(labels).observe(duration.as_secs_f64());
    }
}

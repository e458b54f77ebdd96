//! The gauges of each RayPolicy.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::policy::Action;

use super::{Labels, add, labels};

pub(crate) struct PolicyHealth {
    pub name: String,
    pub action: Action,
    pub is_ready: bool,
    pub violations: usize,
    pub faults: usize,
}

pub(super) fn register(registry: &mut Registry, policies: &[PolicyHealth]) {
    let mut gauge = |name, help, value: fn(&PolicyHealth) -> usize| {
        let family: Family<Labels, Gauge> = add(registry, name, help);
        for policy in policies {
            let labels = labels([("name", &policy.name), ("action", &policy.action.to_string())]);
            family
                .get_or_create(&labels)
                .set(value(policy).try_into().unwrap_or(i64::MAX));
        }
    };
    gauge("policy_ready", "Whether a RayPolicy's spec has loaded", |policy| {
        policy.is_ready.into()
    });
    gauge(
        "policy_violations",
        "Unfinished workloads that break a RayPolicy",
        |policy| policy.violations,
    );
    gauge(
        "policy_faults",
        "Unfinished workloads on which a RayPolicy's guest fails",
        |policy| policy.faults,
    );
}

//! The gauges of each RayPolicy.

use prometheus_client::registry::Registry;
use rayprism_api::policy::Action;

use super::families::{Gauges, add, labels};

/// What the gauges say about one RayPolicy.
pub(crate) struct PolicyHealth {
    pub name: String,
    pub action: Action,
    pub is_ready: bool,
    /// Counts the unfinished workloads that violate the policy.
    pub violations: usize,
    /// Counts the unfinished workloads on which its guest fails.
    pub faults: usize,
}

/// Adds each policy's gauges to the registry of one scrape.
pub(super) fn register(registry: &mut Registry, policies: &[PolicyHealth]) {
    let ready: Gauges = add(registry, "policy_ready", "Whether a RayPolicy's spec has loaded");
    let violations: Gauges = add(
        registry,
        "policy_violations",
        "Unfinished workloads that break a RayPolicy",
    );
    let faults: Gauges = add(
        registry,
        "policy_faults",
        "Unfinished workloads on which a RayPolicy's guest fails",
    );
    for policy in policies {
        let series = labels([("name", &policy.name), ("action", &policy.action.to_string())]);
        ready.get_or_create(&series).set(policy.is_ready.into());
        violations.get_or_create(&series).set(gauge_value(policy.violations));
        faults.get_or_create(&series).set(gauge_value(policy.faults));
    }
}

fn gauge_value(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

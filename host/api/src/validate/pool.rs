//! The rules for a RayClusterPool.

use super::cluster::{MAX_CLUSTER_PREFIX, check_embedded_cluster};
use super::rules::Rules;
use super::violation::Violation;
use crate::cluster::{RayClusterSpec, is_ours};
use crate::keys;
use crate::object::Meta;
use crate::pool::RayClusterPoolSpec;

/// A larger number is a slip, and the operator polls each cluster's dashboard.
const MAX_REPLICAS: i32 = 1000;
/// Twice the time that a cluster has to become ready.
const MIN_AGE_SECONDS: i32 = 600;

/// Checks a RayClusterPool.
pub fn pool(metadata: &Meta, spec: &RayClusterPoolSpec) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut rules = Rules::new("metadata", &mut violations);
    rules.check_name(&metadata.name, MAX_CLUSTER_PREFIX);
    if metadata.labels.contains_key(keys::KUEUE_QUEUE) {
        let message = "cannot be used: no queued job takes a cluster";
        rules.below("labels").reject(keys::KUEUE_QUEUE, message);
    }

    let mut rules = Rules::new("spec", &mut violations);
    if !(0..=MAX_REPLICAS).contains(&spec.replicas) {
        rules.reject("replicas", format!("must be from 0 to {MAX_REPLICAS}"));
    }
    if spec.max_age_seconds < MIN_AGE_SECONDS {
        rules.reject("maxAgeSeconds", format!("must be at least {MIN_AGE_SECONDS}"));
    }
    check_cluster(&mut rules.below("rayClusterSpec"), metadata, &spec.ray_cluster_spec);
    violations
}

fn check_cluster(rules: &mut Rules, pool: &Meta, cluster: &RayClusterSpec) {
    check_embedded_cluster(rules, pool, cluster, "RayClusterPool");
    if cluster.suspend == Some(true) {
        rules.reject("suspend", "cannot be used in a pool. Set replicas to 0");
    }
    if !is_ours(cluster.managed_by.as_deref()) {
        rules.reject("managedBy", "cannot name another controller");
    }
    let shared = "cannot be set in a pool, since all of its clusters would share it";
    if cluster.has_fixed_storage_namespace(pool) {
        rules.reject("gcsFaultToleranceOptions.externalStorageNamespace", shared);
    }
    if cluster.head_service_name().is_some() {
        rules.reject("headGroupSpec.headService.metadata.name", shared);
    }
}

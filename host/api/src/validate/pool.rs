//! The rules for a RayClusterPool.

use super::job::{MAX_CLUSTER_PREFIX, check_own_cluster};
use super::{Rules, Violation};
use crate::keys;
use crate::object::Meta;
use crate::pool::RayClusterPoolSpec;

/// A larger number is a slip, and each cluster's dashboard is polled.
const MAX_REPLICAS: i32 = 1000;
/// Twice the time that a cluster has to become ready.
const MIN_AGE_SECONDS: i32 = 600;

pub fn pool(metadata: &Meta, spec: &RayClusterPoolSpec) -> Vec<Violation> {
    let (mut found, cluster) = (Vec::new(), &spec.ray_cluster_spec);
    let mut rules = Rules::new("metadata", &mut found);
    rules.check_name(&metadata.name, MAX_CLUSTER_PREFIX);
    let queue = format_args!("labels.{}", keys::KUEUE_QUEUE);
    rules.refuse_if(
        metadata.labels.contains_key(keys::KUEUE_QUEUE),
        queue,
        "cannot be used: no queued job takes a cluster",
    );

    let mut rules = Rules::new("spec", &mut found);
    rules.refuse_if(
        !(0..=MAX_REPLICAS).contains(&spec.replicas),
        "replicas",
        format_args!("must be from 0 to {MAX_REPLICAS}"),
    );
    rules.refuse_if(
        spec.max_age_seconds < MIN_AGE_SECONDS,
        "maxAgeSeconds",
        format_args!("must be at least {MIN_AGE_SECONDS}"),
    );

    let mut rules = rules.below("rayClusterSpec");
    check_own_cluster(&mut rules, metadata, cluster, "RayClusterPool");
    rules.refuse_if(
        cluster.suspend == Some(true),
        "suspend",
        "cannot be used in a pool. Set replicas to 0",
    );
    rules.refuse_if(
        !crate::cluster::is_ours(cluster.managed_by.as_deref()),
        "managedBy",
        "cannot name another controller",
    );
    let shared = "cannot be set in a pool, since all of its clusters would share it";
    rules.refuse_if(
        cluster.has_fixed_storage_namespace(metadata),
        "gcsFaultToleranceOptions.externalStorageNamespace",
        shared,
    );
    let service_name = cluster
        .head_group_spec
        .head_service
        .as_ref()
        .and_then(|service| service.metadata.name.as_ref());
    rules.refuse_if(
        service_name.is_some_and(|name| !name.is_empty()),
        "headGroupSpec.headService.metadata.name",
        shared,
    );
    found
}

//! The gauges of each RayClusterPool.

use prometheus_client::registry::Registry;
use rayprism_api::{Kind, RayClusterPoolSpec};

use super::families::{Gauges, add, labels};
use crate::kube::cache::{Cache, Item};

pub(super) fn register(registry: &mut Registry, cache: &Cache) {
    let desired: Gauges = add(
        registry,
        "pool_desired_clusters",
        "Unused clusters that a pool asks for",
    );
    let ready: Gauges = add(registry, "pool_ready_clusters", "A pool's clusters that a job can take");

    let pools = cache.all(&Kind::RAY_CLUSTER_POOL);
    for pool in pools.into_iter().filter_map(Item::try_as_pool) {
        let series = labels([("namespace", &pool.metadata.namespace), ("name", &pool.metadata.name)]);
        let replicas = match pool.spec.parse::<RayClusterPoolSpec>("spec") {
            Ok(spec) => spec.replicas,
            Err(_) => 0,
        };
        desired.get_or_create(&series).set(replicas.into());
        ready.get_or_create(&series).set(pool.status.ready_replicas.into());
    }
}

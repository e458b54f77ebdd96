//! The gauges of each RayClusterPool.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::{Kind, RayClusterPoolSpec};

use super::{Labels, add, labels};
use crate::kube::cache::{Cache, Item};

pub(super) fn register(registry: &mut Registry, cache: &Cache) {
    let desired: Family<Labels, Gauge> = add(
        registry,
        "pool_desired_clusters",
        "Unused clusters that a pool asks for",
    );
    let ready: Family<Labels, Gauge> = add(registry, "pool_ready_clusters", "A pool's clusters that a job can take");
    for pool in cache
        .all(&Kind::RAY_CLUSTER_POOL)
        .into_iter()
        .filter_map(Item::try_as_pool)
    {
        let labels = labels([("namespace", &pool.metadata.namespace), ("name", &pool.metadata.name)]);
        let replicas = pool
            .spec
            .parse("spec")
            .map_or(0, |spec: RayClusterPoolSpec| spec.replicas);
        desired.get_or_create(&labels).set(replicas.into());
        ready.get_or_create(&labels).set(pool.status.ready_replicas.into());
    }
}

//! Reading the cache, for a decision.

use std::cell::RefCell;
use std::sync::Arc;

use rayprism_api::{Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};
use rayprism_core::World;

use super::table::Table;
use super::watches::Watches;
use super::{Cache, Item};
use crate::kube::Api;

/// The API server for writes and live reads, and the cache for all other reads.
#[derive(Clone)]
pub struct CachedClient {
    pub api: Arc<dyn Api>,
    pub cache: Arc<Cache>,
    pub watches: Arc<Watches>,
}

impl CachedClient {
    /// `namespaces` is empty for all.
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            watches: Arc::new(Watches::new(api.clone(), cache.clone(), namespaces)),
            api,
            cache,
        }
    }

    /// Runs `read` on the cache. If that asks for a kind that is not yet watched, returns the kind instead.
    ///
    /// Most kinds are watched only once they are asked for, so an operator whose clusters have no Ingress holds none.
    pub fn read<T>(&self, read: impl FnOnce(&dyn World) -> T) -> Result<T, Kind> {
        let view = View {
            client: self,
            missed: RefCell::default(),
        };
        let value = read(&view);
        view.missed.take().map_or(Ok(value), Err)
    }
}

struct View<'a> {
    client: &'a CachedClient,
    missed: RefCell<Option<Kind>>,
}

impl View<'_> {
    fn owned_items(&self, kind: &Kind, owner: &Meta) -> Vec<Item> {
        if !self.client.watches.is_settled(kind) {
            self.missed.borrow_mut().get_or_insert_with(|| kind.clone());
        }
        self.client
            .cache
            .table(kind, |table| table.owned_by(owner).cloned().collect())
    }
}

impl World for View<'_> {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        self.client
            .cache
            .table(&Kind::RAY_JOB, |table| table.get(namespace, name).cloned())?
            .try_as_job()
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.client
            .cache
            .table(&Kind::RAY_CLUSTER, |table| table.get(namespace, name).cloned())?
            .try_as_cluster()
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let clusters = self
            .owned_items(&Kind::RAY_CLUSTER, owner)
            .into_iter()
            .filter_map(Item::try_as_cluster);
        clusters
            .filter(|cluster| cluster.metadata.is_controlled_by(owner))
            .collect()
    }

    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        self.client
            .cache
            .all(&Kind::RAY_CLUSTER)
            .into_iter()
            .filter_map(Item::try_as_cluster)
            .collect()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        let of_table = |table: &mut Table| {
            table
                .in_namespace(namespace)
                .cloned()
                .filter_map(Item::try_as_pool)
                .collect()
        };
        self.client.cache.table(&Kind::RAY_CLUSTER_POOL, of_table)
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<RayService>> {
        self.client
            .cache
            .get(&Kind::RAY_SERVICE.named(namespace, name))?
            .try_as_service()
    }

    fn cron_job(&self, namespace: &str, name: &str) -> Option<Arc<RayCronJob>> {
        self.client
            .cache
            .get(&Kind::RAY_CRON_JOB.named(namespace, name))?
            .try_as_cron_job()
    }

    fn jobs(&self, owner: &Meta) -> Vec<Arc<RayJob>> {
        self.owned_items(&Kind::RAY_JOB, owner)
            .into_iter()
            .filter_map(Item::try_as_job)
            .collect()
    }

    fn active_jobs(&self, namespace: &str) -> Vec<Arc<RayJob>> {
        let is_active = |item: &&Item| matches!(item, Item::Job(job) if job.status.phase.is_active());
        self.client.cache.table(&Kind::RAY_JOB, |table| {
            table
                .in_namespace(namespace)
                .filter(is_active)
                .cloned()
                .filter_map(Item::try_as_job)
                .collect()
        })
    }

    fn clusters_in(&self, namespace: &str) -> Vec<Arc<RayCluster>> {
        self.client.cache.table(&Kind::RAY_CLUSTER, |table| {
            table
                .in_namespace(namespace)
                .cloned()
                .filter_map(Item::try_as_cluster)
                .collect()
        })
    }

    fn batch_jobs_in(&self, namespace: &str) -> Vec<Arc<Object>> {
        self.client.cache.table(&Kind::JOB, |table| {
            table
                .in_namespace(namespace)
                .cloned()
                .filter_map(Item::try_as_other)
                .collect()
        })
    }

    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        let is_pending = |item: &&Item| matches!(item, Item::Pod(pod) if pod.status.phase == "Pending");
        self.client.cache.table(&Kind::POD, |table| {
            table
                .items()
                .filter(is_pending)
                .cloned()
                .filter_map(Item::try_as_pod)
                .collect()
        })
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.owned_items(kind, owner)
            .into_iter()
            .filter_map(Item::try_as_other)
            .collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        let pods = self
            .owned_items(&Kind::POD, owner)
            .into_iter()
            .filter_map(Item::try_as_pod);
        pods.filter(|pod| pod.metadata.is_controlled_by(owner)).collect()
    }
}

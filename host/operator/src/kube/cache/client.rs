//! Reading the cache for a decision.

use std::cell::RefCell;
use std::sync::Arc;

use rayprism_api::supervision::Lookup;
use rayprism_api::{Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};
use rayprism_core::{LookUp, LookupResult, World, no_lookups};

use super::item::Item;
use super::store::Cache;
use super::watches::Watches;
use crate::kube::Api;

/// Does the work of [`World::seal`].
type Seal<'a> = &'a dyn Fn(&str) -> Result<Option<String>, String>;

/// The API server for writes and live reads, and the cache for all other reads.
#[derive(Clone)]
pub struct CachedClient {
    pub api: Arc<dyn Api>,
    pub cache: Arc<Cache>,
    pub watches: Arc<Watches>,
}

impl CachedClient {
    /// An empty list of `namespaces` stands for all.
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        let watches = Arc::new(Watches::new(api.clone(), cache.clone(), namespaces));
        Self { api, cache, watches }
    }

    /// Runs `read` on the cache. If it asks for the owned objects of a kind whose first list has not ended, its result
    /// is dropped, and that kind is the error. The caller must start the watch.
    ///
    /// Most kinds are watched only once they are asked for, so an operator whose clusters have no Ingress holds none.
    pub fn read<T>(&self, read: impl FnOnce(&dyn World) -> T) -> Result<T, Kind> {
        self.read_with(&no_lookups, &|_text| Ok(None), read)
    }

    /// Does as [`Self::read`], in a world that makes lookups and seals with these functions.
    pub fn read_with<T>(&self, look_up: LookUp, seal: Seal, read: impl FnOnce(&dyn World) -> T) -> Result<T, Kind> {
        let view = View {
            look_up,
            seal,
            cache: &self.cache,
            watches: &self.watches,
            unwatched: RefCell::default(),
        };
        let value = read(&view);
        match view.unwatched.into_inner() {
            None => Ok(value),
            Some(kind) => Err(kind),
        }
    }
}

/// The cache, as one decision sees it.
struct View<'a> {
    look_up: LookUp<'a>,
    seal: Seal<'a>,
    cache: &'a Cache,
    watches: &'a Watches,
    /// The first kind that was asked for and is not yet watched.
    unwatched: RefCell<Option<Kind>>,
}

/// Converts an item, as `Item`'s `try_as_` methods do.
type Downcast<T> = fn(Item) -> Option<Arc<T>>;

impl View<'_> {
    /// Returns the cached objects of that kind that `owner` owns. A kind that has yet to be listed is noted in
    /// `unwatched`, which makes `CachedClient::read` drop its result.
    fn owned_by<T>(&self, kind: &Kind, owner: &Meta, downcast: Downcast<T>) -> Vec<Arc<T>> {
        if !self.watches.is_settled(kind) {
            self.unwatched.borrow_mut().get_or_insert_with(|| kind.clone());
        }
        self.cache.with_table(kind, |table| {
            table.owned_by(owner).cloned().filter_map(downcast).collect()
        })
    }

    fn in_namespace<T>(&self, kind: &Kind, namespace: &str, downcast: Downcast<T>) -> Vec<Arc<T>> {
        let items = self.cache.in_namespace(kind, namespace);
        items.into_iter().filter_map(downcast).collect()
    }
}

impl World for View<'_> {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        let item = self.cache.get_by_name(&Kind::RAY_JOB, namespace, name)?;
        item.try_as_job()
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        let item = self.cache.get_by_name(&Kind::RAY_CLUSTER, namespace, name)?;
        item.try_as_cluster()
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let mut clusters = self.owned_by(&Kind::RAY_CLUSTER, owner, Item::try_as_cluster);
        clusters.retain(|cluster| cluster.metadata.is_controlled_by(owner));
        clusters
    }

    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        let items = self.cache.all(&Kind::RAY_CLUSTER);
        items.into_iter().filter_map(Item::try_as_cluster).collect()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        self.in_namespace(&Kind::RAY_CLUSTER_POOL, namespace, Item::try_as_pool)
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<RayService>> {
        let item = self.cache.get_by_name(&Kind::RAY_SERVICE, namespace, name)?;
        item.try_as_service()
    }

    fn cron_job(&self, namespace: &str, name: &str) -> Option<Arc<RayCronJob>> {
        let item = self.cache.get_by_name(&Kind::RAY_CRON_JOB, namespace, name)?;
        item.try_as_cron_job()
    }

    fn jobs(&self, owner: &Meta) -> Vec<Arc<RayJob>> {
        self.owned_by(&Kind::RAY_JOB, owner, Item::try_as_job)
    }

    fn active_jobs(&self, namespace: &str) -> Vec<Arc<RayJob>> {
        self.cache.with_table(&Kind::RAY_JOB, |table| {
            let jobs = table.in_namespace(namespace).filter_map(Item::try_as_job_ref);
            jobs.filter(|job| job.status.phase.is_active()).cloned().collect()
        })
    }

    fn clusters_in(&self, namespace: &str) -> Vec<Arc<RayCluster>> {
        self.in_namespace(&Kind::RAY_CLUSTER, namespace, Item::try_as_cluster)
    }

    fn batch_jobs_in(&self, namespace: &str) -> Vec<Arc<Object>> {
        self.in_namespace(&Kind::JOB, namespace, Item::try_as_other)
    }

    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        self.cache.with_table(&Kind::POD, |table| {
            let pods = table.items().filter_map(Item::try_as_pod_ref);
            pods.filter(|pod| pod.status.phase == "Pending").cloned().collect()
        })
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.owned_by(kind, owner, |item| Some(item.into_object()))
    }

    fn departed_pods(&self, cluster: &Meta) -> Vec<Arc<Pod>> {
        self.cache.departed_pods(cluster)
    }

    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        (self.look_up)(lookup)
    }

    fn seal(&self, text: &str) -> Result<Option<String>, String> {
        (self.seal)(text)
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        let mut pods = self.owned_by(&Kind::POD, owner, Item::try_as_pod);
        pods.retain(|pod| pod.metadata.is_controlled_by(owner));
        pods
    }
}

//! Makes guests' lookups in a live cluster.
//!
//! A decision cannot wait for the API server. So it runs on what has been fetched, the lookups that it has missed are
//! fetched, and it runs again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayprism_api::supervision::Lookup;
use rayprism_api::text::is_dns_subdomain;
use rayprism_api::{Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};
use rayprism_core::{LookUp, LookupResult, World, look_up_among};
use rayprism_operator::kube::{Api, Filter};

use super::read::list;
use crate::output;

/// The results of the lists that lookups have needed. They are kept for as long as the command runs.
#[derive(Default)]
pub struct Lookups {
    fetched: RefCell<BTreeMap<Query, LookupResult>>,
    missed: RefCell<BTreeSet<Query>>,
}

/// One list. All the lookups by label in one namespace share theirs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Query {
    kind: Kind,
    namespace: String,
    name: Option<String>,
}

impl Lookups {
    /// Answers from what has been fetched. Any other lookup finds nothing, and is noted for `fetch_missed`.
    pub fn look_up(&self, lookup: &Lookup) -> LookupResult {
        let query = Query::of(lookup);
        match self.fetched.borrow().get(&query) {
            Some(Ok(objects)) => look_up_among(objects, lookup),
            Some(Err(error)) => Err(error.clone()),
            None => {
                self.missed.borrow_mut().insert(query);
                Ok(Vec::new())
            }
        }
    }

    /// Fetches what was missed, and returns whether anything was. If so, the decision that missed it is void.
    pub async fn fetch_missed(&self, api: &dyn Api) -> bool {
        let missed = self.missed.take();
        let has_missed = !missed.is_empty();
        for query in missed {
            let result = query.fetch(api).await;
            if let Err(error) = &result {
                output::warning(format_args!("cannot look up {} for a guest: {error}", query.kind));
            }
            self.fetched.borrow_mut().insert(query, result);
        }
        has_missed
    }
}

impl Query {
    fn of(lookup: &Lookup) -> Self {
        Self {
            kind: lookup.kind(),
            namespace: lookup.namespace.clone(),
            // The name may come from a job's author, and must not be read as the syntax of a field selector.
            name: Some(lookup.name.clone()).filter(|name| is_dns_subdomain(name)),
        }
    }

    async fn fetch(&self, api: &dyn Api) -> LookupResult {
        let filter = self.name.clone().map_or(Filter::All, Filter::Named);
        let listed = match list(api, &self.kind, Some(&self.namespace), filter.clone()).await {
            // A cluster-scoped kind has no path below a namespace.
            Err(error) if error.is_not_found() => list(api, &self.kind, None, filter).await,
            listed => listed,
        };
        let objects = listed.map_err(|error| error.to_string())?;
        Ok(objects.into_iter().map(Arc::new).collect())
    }
}

/// A world whose lookups are made in another way.
pub struct WithLookups<'a> {
    pub world: &'a dyn World,
    pub look_up: LookUp<'a>,
}

impl World for WithLookups<'_> {
    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        (self.look_up)(lookup)
    }

    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        self.world.job(namespace, name)
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.world.cluster(namespace, name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        self.world.clusters(owner)
    }

    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        self.world.all_clusters()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        self.world.pools(namespace)
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<RayService>> {
        self.world.service(namespace, name)
    }

    fn cron_job(&self, namespace: &str, name: &str) -> Option<Arc<RayCronJob>> {
        self.world.cron_job(namespace, name)
    }

    fn jobs(&self, owner: &Meta) -> Vec<Arc<RayJob>> {
        self.world.jobs(owner)
    }

    fn active_jobs(&self, namespace: &str) -> Vec<Arc<RayJob>> {
        self.world.active_jobs(namespace)
    }

    fn clusters_in(&self, namespace: &str) -> Vec<Arc<RayCluster>> {
        self.world.clusters_in(namespace)
    }

    fn batch_jobs_in(&self, namespace: &str) -> Vec<Arc<Object>> {
        self.world.batch_jobs_in(namespace)
    }

    fn pending_pods(&self) -> Vec<Arc<Pod>> {
        self.world.pending_pods()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.world.owned(kind, owner)
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.world.pods(owner)
    }

    fn departed_pods(&self, cluster: &Meta) -> Vec<Arc<Pod>> {
        self.world.departed_pods(cluster)
    }
}

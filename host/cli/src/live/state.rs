//! Keeps a read-only copy of what the operator would know about a cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rayprism_api::{Kind, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService};
use rayprism_core::{LookUp, World};
use rayprism_operator::kube::cache::{Cache, CachedClient, Item};
use rayprism_operator::kube::{self, Api, Client, Filter, Scope};

use super::lookups::{Lookups, WithLookups};
use crate::output;

/// How long the API server may take to list one kind.
const LIST_TIMEOUT: Duration = Duration::from_secs(120);
/// Each round fetches all the lookups that a decision has missed, and a guest may have only a few rounds of them.
const MAX_LOOKUP_ROUNDS: usize = 32;

/// The operator's own cache, which watches keep current for as long as a command runs.
///
/// RayJobs, RayClusters and Pods are watched from the start. Any other kind is watched once it is asked for.
pub struct Live {
    pub api: Arc<dyn Api>,
    pub cache: Arc<Cache>,
    client: CachedClient,
    lookups: Lookups,
}

impl Live {
    /// Starts to watch one namespace, or all, and waits until its RayJobs, RayClusters and Pods are listed.
    pub async fn open(client: Client, namespace: Option<&str>) -> Result<Self> {
        let api: Arc<dyn Api> = Arc::new(client);
        check_access(&*api, namespace).await?;

        let cache = Arc::new(Cache::new(|_change| {}));
        let namespaces = namespace.into_iter().map(String::from).collect();
        let client = CachedClient::new(api.clone(), cache.clone(), namespaces);
        let live = Self {
            api,
            cache,
            client,
            lookups: Lookups::default(),
        };
        for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD] {
            let listed = live.watch(&kind).await?;
            listed.with_context(|| format!("cannot read {}", plural(&kind)))?;
        }
        Ok(live)
    }

    pub fn job(&self, namespace: &str, name: &str) -> Result<Arc<RayJob>> {
        self.cache
            .get(&Kind::RAY_JOB.named(namespace, name))
            .and_then(Item::try_as_job)
            .with_context(|| format!("there is no RayJob {name} in the namespace {namespace}"))
    }

    pub fn cluster(&self, namespace: &str, name: &str) -> Result<Arc<RayCluster>> {
        self.cache
            .get(&Kind::RAY_CLUSTER.named(namespace, name))
            .and_then(Item::try_as_cluster)
            .with_context(|| format!("there is no RayCluster {name} in the namespace {namespace}"))
    }

    pub fn clusters(&self) -> Vec<Arc<RayCluster>> {
        let items = self.cache.all(&Kind::RAY_CLUSTER);
        items.into_iter().filter_map(Item::try_as_cluster).collect()
    }

    pub async fn pools(&self) -> Result<Vec<Arc<RayClusterPool>>> {
        let items = self.all_of_optional_kind(&Kind::RAY_CLUSTER_POOL).await?;
        Ok(items.into_iter().filter_map(Item::try_as_pool).collect())
    }

    pub async fn services(&self) -> Result<Vec<Arc<RayService>>> {
        let items = self.all_of_optional_kind(&Kind::RAY_SERVICE).await?;
        Ok(items.into_iter().filter_map(Item::try_as_service).collect())
    }

    pub async fn cron_jobs(&self) -> Result<Vec<Arc<RayCronJob>>> {
        let items = self.all_of_optional_kind(&Kind::RAY_CRON_JOB).await?;
        Ok(items.into_iter().filter_map(Item::try_as_cron_job).collect())
    }

    /// Calls `read` on the cache. If it asks for a kind that is not watched yet, or makes a new lookup, this fetches
    /// that and calls it again. A kind that cannot be listed gets a warning, and is no error.
    pub async fn with_world<T>(&self, mut read: impl FnMut(&dyn World) -> T) -> Result<T> {
        loop {
            let read_cache = |look_up: LookUp| self.client.read(|world| read(&WithLookups { world, look_up }));
            let unwatched_kind = match self.with_lookups(read_cache).await? {
                Ok(value) => return Ok(value),
                Err(kind) => kind,
            };
            if let Err(error) = self.watch(&unwatched_kind).await? {
                warn_of_unreadable_kind(&unwatched_kind, &error);
            }
        }
    }

    /// Calls `decide` until all of its lookups have been made in the cluster, and returns that last result.
    pub async fn with_lookups<T>(&self, mut decide: impl FnMut(LookUp) -> T) -> Result<T> {
        for _ in 0..MAX_LOOKUP_ROUNDS {
            let value = decide(&|lookup| self.lookups.look_up(lookup));
            if !self.lookups.fetch_missed(&*self.api).await {
                return Ok(value);
            }
        }
        bail!("a guest still has new lookups after {MAX_LOOKUP_ROUNDS} rounds")
    }

    /// Starts to watch a kind, and returns its objects. There are none if its CRD is missing, or, with a warning, if it
    /// cannot be listed. Decisions see no object of such a kind until this has been called.
    async fn all_of_optional_kind(&self, kind: &Kind) -> Result<Vec<Item>> {
        if let Err(error) = self.watch(kind).await?
            && error.code != 404
        {
            warn_of_unreadable_kind(kind, &error);
        }
        Ok(self.cache.all(kind))
    }

    /// Watches a kind, and waits for its first list. The outer error is a timeout, which ends any command. The inner
    /// one is the API server's answer, which some callers tolerate.
    async fn watch(&self, kind: &Kind) -> Result<kube::Result<()>> {
        tokio::time::timeout(LIST_TIMEOUT, self.client.watches.ensure(kind))
            .await
            .ok()
            .with_context(|| format!("the API server did not list {kind}"))
    }
}

/// Fails at once if RayJobs cannot be listed. A watch would keep trying an API server that does not answer, and leave
/// the user waiting.
async fn check_access(api: &dyn Api, namespace: Option<&str>) -> Result<()> {
    // No object can have the name `-`, so the answer is small.
    let no_job = Scope {
        kind: Kind::RAY_JOB,
        namespace: namespace.map(String::from),
        filter: Filter::Named("-".into()),
    };
    api.list(&no_job).await.context("cannot read RayJobs")?;
    Ok(())
}

fn warn_of_unreadable_kind(kind: &Kind, error: &kube::ApiError) {
    output::warning(format_args!("going on without {}: {error}", plural(kind)));
}

/// Spells a kind's name in the plural. A guest may own objects of any kind, so this goes by the rules of English.
fn plural(kind: &Kind) -> String {
    let name = &kind.kind;
    if let Some(stem) = name.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'i', 'o', 'u'])
    {
        format!("{stem}ies")
    } else if name.ends_with("ss") {
        format!("{name}es")
    } else if name.ends_with('s') {
        name.to_string()
    } else {
        format!("{name}s")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kinds_plural_is_spelt_as_in_english() {
        for (kind, expected) in [
            ("RayJob", "RayJobs"),
            ("NetworkPolicy", "NetworkPolicies"),
            ("Gateway", "Gateways"),
            ("Ingress", "Ingresses"),
            ("Endpoints", "Endpoints"),
        ] {
            assert_eq!(plural(&Kind::new("v1", kind)), expected);
        }
    }
}

//! The watches that fill the cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use rayprism_api::{Kind, keys};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::access::Access;
use super::{Cache, Item};
use crate::kube::{Api, ApiError, Filter, Scope, WatchEvent};

const RECHECK_EVERY: Duration = Duration::from_millis(200);

/// Dropping it ends them.
pub struct Watches {
    api: Arc<dyn Api>,
    cache: Arc<Cache>,
    /// Empty for all.
    namespaces: Vec<String>,
    pub access: Arc<Access>,
    /// For each watch, this says whether its first list has ended or been refused.
    settled: Mutex<HashMap<Kind, Vec<watch::Receiver<bool>>>>,
    tasks: Mutex<JoinSet<()>>,
    /// Those who wait for a kind take turns. A channel wakes them in a random order, which a simulation cannot repeat.
    waiters: Mutex<HashMap<Kind, Arc<tokio::sync::Mutex<()>>>>,
}

impl Watches {
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            api,
            cache,
            namespaces,
            access: Arc::default(),
            settled: Mutex::default(),
            tasks: Mutex::default(),
            waiters: Mutex::default(),
        }
    }

    /// Whether the kind has been listed, or cannot be. In the latter case writes to it fail too, and say why.
    pub fn is_settled(&self, kind: &Kind) -> bool {
        self.settled
            .lock()
            .get(kind)
            .is_some_and(|watches| watches.iter().all(|is_settled| *is_settled.borrow()))
    }

    /// Says why the kind cannot be listed at present, if the server refuses that. What the cache has of it may be old.
    pub fn refusal(&self, kind: &Kind) -> Option<ApiError> {
        self.access.refusal(kind)
    }

    /// Says why no namespace at all is served, if that is so.
    pub fn outage(&self) -> Option<String> {
        let unserved = self.access.unserved();
        let is_total = unserved.len() >= self.namespaces.len();
        unserved.into_values().next().filter(|_| is_total)
    }

    /// Ends every watch. Each kind is listed again when it is next asked for.
    pub fn restart(&self) {
        *self.tasks.lock() = JoinSet::new();
        self.settled.lock().clear();
        self.access.forget_refusals();
    }

    /// Watches the kinds without which a namespace is not served, and returns once at least one namespace is.
    pub async fn require(&self, kinds: &[Kind]) {
        self.access.require(kinds);
        join_all(kinds.iter().map(|kind| self.ensure(kind))).await;
        while self.outage().is_some() {
            tokio::time::sleep(RECHECK_EVERY).await;
        }
    }

    /// Watches the kind from now on, and returns once it is settled.
    pub async fn ensure(&self, kind: &Kind) -> Result<(), ApiError> {
        let start = || self.scopes(kind).into_iter().map(|scope| self.start(scope)).collect();
        let watches: Vec<_> = self.settled.lock().entry(kind.clone()).or_insert_with(start).clone();
        let waiters = self.waiters.lock().entry(kind.clone()).or_default().clone();
        let _turn = waiters.lock().await;
        for mut watch in watches {
            _ = watch.wait_for(|is_settled| *is_settled).await;
        }
        self.refusal(kind).map_or(Ok(()), Err)
    }

    fn scopes(&self, kind: &Kind) -> Vec<Scope> {
        let is_global = [Kind::SUBMISSION_MODE, Kind::RAY_POLICY, Kind::NAMESPACE].contains(kind);
        // KubeRay's Services, Gateways and PodGroups have no label in common.
        let whole = [
            Kind::RAY_JOB,
            Kind::RAY_CLUSTER,
            Kind::RAY_SERVICE,
            Kind::RAY_CRON_JOB,
            Kind::RAY_CLUSTER_POOL,
            Kind::SERVICE,
            Kind::GATEWAY,
            Kind::HTTP_ROUTE,
            Kind::VOLCANO_GROUP,
            Kind::COSCHEDULING_GROUP,
        ];
        let filters = match kind {
            _ if is_global || whole.contains(kind) => vec![Filter::All],
            _ if *kind == Kind::ENDPOINT_SLICE => vec![Filter::HasLabel(keys::SERVE)],
            _ => vec![Filter::HasLabel(keys::CLUSTER), Filter::OfJob],
        };
        let named = self.namespaces.iter().cloned().map(Some);
        let namespaces = if is_global || self.namespaces.is_empty() {
            vec![None]
        } else {
            named.collect()
        };
        let scope = |namespace, filter| Scope {
            kind: kind.clone(),
            namespace,
            filter,
        };
        let scopes = namespaces
            .iter()
            .flat_map(|namespace| filters.iter().map(|it| scope(namespace.clone(), it.clone())));
        scopes.collect()
    }

    fn start(&self, scope: Scope) -> watch::Receiver<bool> {
        let (settled, receiver) = watch::channel(false);
        let cache = self.cache.clone();
        let access = self.access.clone();
        let mut events = self.api.watch(&scope);
        let index = cache.table(&scope.kind, |table| table.add_watch(scope.clone()));
        self.tasks.lock().spawn(async move {
            let Scope { kind, namespace, .. } = &scope;
            let mut complained = false;
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => {
                        let is_listed = matches!(event, WatchEvent::ListEnd);
                        complained &= matches!(event, WatchEvent::ListStart);
                        ingest(&cache, kind, index, event);
                        if is_listed {
                            access.note_listed(&scope, index);
                            settled.send_replace(true);
                        }
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut complained, true) {
                            tracing::warn!(%kind, namespace, %error, "cannot watch; will keep trying");
                        }
                        // While a list counts as running, every write to its kind is read back, in any namespace.
                        cache.table(kind, |table| table.abandon_list(index));
                        if error.is_refusal() {
                            access.note_refusal(&scope, index, error);
                            settled.send_replace(true);
                        }
                    }
                }
            }
        });
        receiver
    }
}

fn ingest(cache: &Cache, kind: &Kind, index: usize, event: WatchEvent) {
    match event {
        WatchEvent::ListStart => cache.table(kind, |table| table.start_list(index)),
        WatchEvent::ListEnd => _ = cache.edit(kind, |table| table.end_list(index)),
        WatchEvent::Present(object) => {
            // The echo of one of our own writes need not be parsed again.
            let known = cache.table(kind, |table| table.at_version(&object.metadata).cloned());
            known
                .or_else(|| Item::new(object))
                .map(|item| cache.edit(kind, |table| table.watched(index, item)));
        }
        WatchEvent::Deleted(object) => {
            Item::new(object).map(|item| cache.edit(kind, |table| table.watched_deletion(index, item)));
        }
    }
}

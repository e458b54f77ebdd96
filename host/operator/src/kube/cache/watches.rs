//! The watches that fill the cache.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use rayprism_api::{Kind, keys};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Cache, Item};
use crate::kube::{Api, ApiError, Filter, Scope, WatchEvent};

/// `None` until the first list has ended or been refused.
type State = Option<Result<(), ApiError>>;

/// Dropping it ends them.
pub struct Watches {
    api: Arc<dyn Api>,
    cache: Arc<Cache>,
    /// Empty for all.
    namespaces: Vec<String>,
    states: Mutex<HashMap<Kind, Vec<watch::Receiver<State>>>>,
    tasks: Mutex<JoinSet<()>>,
    /// Those who wait for a kind take turns. A channel wakes them in a random order, which a simulation cannot repeat.
    waiters: Mutex<HashMap<Kind, Arc<tokio::sync::Mutex<()>>>>,
}

impl Watches {
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self { api, cache, namespaces, states: Mutex::default(), tasks: Mutex::default(), waiters: Mutex::default() }
    }

    /// Whether the kind has been listed, or cannot be. In the latter case writes to it fail too, and say why.
    pub fn is_settled(&self, kind: &Kind) -> bool {
        self.states.lock().get(kind).is_some_and(|states| states.iter().all(|state| state.borrow().is_some()))
    }

    /// Why the kind has never been listed, if the server refuses that.
    pub fn refusal(&self, kind: &Kind) -> Option<ApiError> {
        self.states.lock().get(kind)?.iter().find_map(|state| state.borrow().clone()?.err())
    }

    /// Ends every watch. Each kind is listed again when it is next asked for.
    pub fn restart(&self) {
        *self.tasks.lock() = JoinSet::new();
        self.states.lock().clear();
    }

    /// Watches the kind from now on, and returns once it is settled.
    pub async fn ensure(&self, kind: &Kind) -> Result<(), ApiError> {
        let start = || self.scopes(kind).into_iter().map(|scope| self.start(scope)).collect();
        let states: Vec<_> = self.states.lock().entry(kind.clone()).or_insert_with(start).clone();
        let waiters = self.waiters.lock().entry(kind.clone()).or_default().clone();
        let (_turn, mut outcome) = (waiters.lock().await, Ok(()));
        for mut state in states {
            let settled = state.wait_for(Option::is_some).await.map(|settled| settled.clone());
            outcome = outcome.and(settled.ok().flatten().unwrap_or(Ok(())));
        }
        outcome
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
        let namespaces = if is_global || self.namespaces.is_empty() { vec![None] } else { named.collect() };
        let scope = |namespace, filter| Scope { kind: kind.clone(), namespace, filter };
        let scopes =
            namespaces.iter().flat_map(|namespace| filters.iter().map(|it| scope(namespace.clone(), it.clone())));
        scopes.collect()
    }

    fn start(&self, scope: Scope) -> watch::Receiver<State> {
        let (state, receiver) = watch::channel(None);
        let (cache, mut events, kind) = (self.cache.clone(), self.api.watch(&scope), scope.kind.clone());
        let index = cache.table(&kind, |table| table.add_watch(scope));
        self.tasks.lock().spawn(async move {
            let mut complained = false;
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => {
                        let is_listed = matches!(event, WatchEvent::ListEnd);
                        complained &= matches!(event, WatchEvent::ListStart);
                        ingest(&cache, &kind, index, event);
                        if is_listed && matches!(state.send_replace(Some(Ok(()))), Some(Err(_))) {
                            tracing::info!(%kind, "can watch now");
                        }
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut complained, true) {
                            tracing::warn!(%kind, %error, "cannot watch; will keep trying");
                        }
                        if error.is_refusal() && !matches!(*state.borrow(), Some(Ok(()))) {
                            state.send_replace(Some(Err(error)));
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
            known.or_else(|| Item::new(object)).map(|item| cache.edit(kind, |table| table.watched(index, item)));
        }
        WatchEvent::Deleted(object) => {
            Item::new(object).map(|item| cache.edit(kind, |table| table.watched_deletion(index, item)));
        }
    }
}

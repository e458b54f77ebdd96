//! The watches that feed the cache.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use rayprism_api::keys;
use rayprism_api::object::Kind;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Cache, Item};
use crate::api::{Api, ApiError, Filter, Scope, WatchEvent};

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
}

impl Watches {
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self { api, cache, namespaces, states: Mutex::default(), tasks: Mutex::default() }
    }

    /// Whether the kind has been listed, or cannot be. In the latter case writes to it fail too, and say why.
    pub fn is_settled(&self, kind: &Kind) -> bool {
        self.states.lock().get(kind).is_some_and(|states| states.iter().all(|state| state.borrow().is_some()))
    }

    pub fn is_refused(&self, kind: &Kind) -> bool {
        self.states.lock().get(kind).into_iter().flatten().any(|state| matches!(*state.borrow(), Some(Err(_))))
    }

    /// Watches the kind from now on, and returns once it is settled.
    pub async fn ensure(&self, kind: &Kind) -> Result<(), ApiError> {
        let start = || self.scopes(kind).into_iter().map(|scope| self.start(scope)).collect();
        let states: Vec<_> = self.states.lock().entry(kind.clone()).or_insert_with(start).clone();
        let mut outcome = Ok(());
        for mut state in states {
            let settled = state.wait_for(Option::is_some).await.map(|settled| settled.clone());
            outcome = outcome.and(settled.ok().flatten().unwrap_or(Ok(())));
        }
        outcome
    }

    fn scopes(&self, kind: &Kind) -> Vec<Scope> {
        let is_global = [Kind::SUBMISSION_MODE, Kind::NAMESPACE].contains(kind);
        // KubeRay's Services and PodGroups have no label in common.
        let whole = [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::SERVICE, Kind::VOLCANO_GROUP, Kind::COSCHEDULING_GROUP];
        let filters = if is_global || whole.contains(kind) {
            vec![Filter::All]
        } else {
            vec![Filter::HasLabel(keys::CLUSTER), Filter::OfJob]
        };
        let namespaces = if is_global || self.namespaces.is_empty() {
            vec![None]
        } else {
            self.namespaces.iter().cloned().map(Some).collect()
        };
        let in_namespace = |namespace: Option<String>| {
            filters.iter().cloned().map(move |filter| Scope {
                kind: kind.clone(),
                namespace: namespace.clone(),
                filter,
            })
        };
        namespaces.into_iter().flat_map(in_namespace).collect()
    }

    fn start(&self, scope: Scope) -> watch::Receiver<State> {
        let (state, receiver) = watch::channel(None);
        let (cache, mut events, kind) = (self.cache.clone(), self.api.watch(&scope), scope.kind.clone());
        let feed = cache.table(&kind, |table| table.add_feed(scope));
        self.tasks.lock().spawn(async move {
            let mut complained = false;
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => {
                        let is_listed = matches!(event, WatchEvent::ListEnd);
                        complained &= matches!(event, WatchEvent::ListStart);
                        ingest(&cache, &kind, feed, event);
                        is_listed.then(|| state.send_replace(Some(Ok(()))));
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut complained, true) {
                            tracing::warn!(%kind, %error, "cannot watch; will keep trying");
                        }
                        if error.is_refusal() && state.borrow().is_none() {
                            state.send_replace(Some(Err(error)));
                        }
                    }
                }
            }
        });
        receiver
    }
}

fn ingest(cache: &Cache, kind: &Kind, feed: usize, event: WatchEvent) {
    match event {
        WatchEvent::ListStart => cache.table(kind, |table| table.start_list(feed)),
        WatchEvent::ListEnd => _ = cache.edit(kind, |table| table.end_list(feed)),
        WatchEvent::Present(object) => {
            // The echo of one of our own writes need not be parsed again.
            let known = cache.table(kind, |table| table.at_version(&object.metadata).cloned());
            known.or_else(|| Item::new(object)).map(|item| cache.edit(kind, |table| table.watched(feed, item)));
        }
        WatchEvent::Deleted(object) => {
            Item::new(object).map(|item| cache.edit(kind, |table| table.watched_deletion(feed, item)));
        }
    }
}

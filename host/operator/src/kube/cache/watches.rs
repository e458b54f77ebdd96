//! The watches that fill the cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use rayprism_api::{Kind, keys};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::access::Access;
use super::item::Item;
use super::store::Cache;
use crate::kube::{Api, ApiError, Filter, Scope, WatchEvent};

const RECHECK_EVERY: Duration = Duration::from_millis(200);

const CLUSTER_SCOPED_KINDS: [Kind; 3] = [Kind::SUBMISSION_MODE, Kind::RAY_POLICY, Kind::NAMESPACE];
/// These namespaced kinds are watched with no label selector.
const UNFILTERED_KINDS: [Kind; 10] = [
    Kind::RAY_JOB,
    Kind::RAY_CLUSTER,
    Kind::RAY_SERVICE,
    Kind::RAY_CRON_JOB,
    Kind::RAY_CLUSTER_POOL,
    // KubeRay's Services, Gateways and PodGroups have no label in common.
    Kind::SERVICE,
    Kind::GATEWAY,
    Kind::HTTP_ROUTE,
    Kind::VOLCANO_GROUP,
    Kind::COSCHEDULING_GROUP,
];

/// The running watches, of which a kind may have several. Dropping this ends them.
pub struct Watches {
    api: Arc<dyn Api>,
    cache: Arc<Cache>,
    /// An empty list stands for all namespaces.
    namespaces: Vec<String>,
    pub access: Arc<Access>,
    /// For each watch, this says whether its first list has ended or got a permanent error.
    settled: Mutex<HashMap<Kind, Vec<watch::Receiver<bool>>>>,
    tasks: Mutex<JoinSet<()>>,
    /// The tasks that wait for a kind queue on its mutex, which wakes them in order. A `watch` channel alone would wake
    /// them in a random order, which a simulation cannot repeat.
    wait_queues: Mutex<HashMap<Kind, Arc<tokio::sync::Mutex<()>>>>,
}

impl Watches {
    /// Starts no watch yet. An empty `namespaces` stands for all namespaces.
    pub fn new(api: Arc<dyn Api>, cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            api,
            cache,
            namespaces,
            access: Arc::default(),
            settled: Mutex::default(),
            tasks: Mutex::default(),
            wait_queues: Mutex::default(),
        }
    }

    /// Returns whether the kind has been listed, or cannot be. In the latter case writes to it fail too, and say why.
    pub fn is_settled(&self, kind: &Kind) -> bool {
        match self.settled.lock().get(kind) {
            Some(watches) => watches.iter().all(|is_settled| *is_settled.borrow()),
            None => false,
        }
    }

    /// Returns whether the watches of that kind run, and keep the cache current in that namespace.
    pub fn covers(&self, kind: &Kind, namespace: &str) -> bool {
        let is_watched = self.namespaces.is_empty() || self.namespaces.iter().any(|watched| watched == namespace);
        is_watched && self.is_settled(kind) && self.access.serves_kind(kind, namespace)
    }

    /// Returns why the kind cannot be listed at present, if that is so. What the cache has of it may then be old.
    pub fn list_error(&self, kind: &Kind) -> Option<ApiError> {
        self.access.list_error(kind)
    }

    /// Succeeds if at least one namespace is served. Otherwise the error is the cause for the first of them.
    pub fn check_any_served(&self) -> Result<(), String> {
        let mut unserved = self.access.unserved();
        if unserved.len() < self.namespaces.len() {
            return Ok(());
        }
        match unserved.pop_first() {
            Some((_, cause)) => Err(cause),
            None => Ok(()),
        }
    }

    /// Ends every watch. Each kind is listed again when it is next asked for.
    pub fn restart(&self) {
        *self.tasks.lock() = JoinSet::new();
        self.settled.lock().clear();
        self.access.forget_failures();
    }

    /// Watches the kinds without which a namespace is not served, and returns once at least one namespace is.
    pub async fn require(&self, kinds: &[Kind]) {
        self.access.require(kinds);
        join_all(kinds.iter().map(|kind| self.ensure(kind))).await;
        while self.check_any_served().is_err() {
            sleep(RECHECK_EVERY).await;
        }
    }

    /// Watches the kind from this call on, and returns once it is settled.
    pub async fn ensure(&self, kind: &Kind) -> Result<(), ApiError> {
        let watches = self.start_once(kind);
        let queue = self.wait_queues.lock().entry(kind.clone()).or_default().clone();
        let _turn = queue.lock().await;
        for mut watch in watches {
            // This fails only if the watch has been ended.
            _ = watch.wait_for(|is_settled| *is_settled).await;
        }
        match self.list_error(kind) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Starts the kind's watches unless they run already. Returns, for each, whether it is settled.
    fn start_once(&self, kind: &Kind) -> Vec<watch::Receiver<bool>> {
        let mut settled = self.settled.lock();
        let start_all = || self.scopes(kind).into_iter().map(|scope| self.start(scope)).collect();
        settled.entry(kind.clone()).or_insert_with(start_all).clone()
    }

    fn scopes(&self, kind: &Kind) -> Vec<Scope> {
        let namespaces = if self.namespaces.is_empty() || CLUSTER_SCOPED_KINDS.contains(kind) {
            vec![None]
        } else {
            self.namespaces.iter().cloned().map(Some).collect()
        };
        let mut scopes = Vec::new();
        for namespace in namespaces {
            for filter in filters(kind) {
                scopes.push(Scope {
                    kind: kind.clone(),
                    namespace: namespace.clone(),
                    filter,
                });
            }
        }
        scopes
    }

    fn start(&self, scope: Scope) -> watch::Receiver<bool> {
        let (settled, is_settled) = watch::channel(false);
        let events = self.api.watch(&scope);
        let index = self
            .cache
            .with_table(&scope.kind, |table| table.add_watch(scope.clone()));
        let reflector = Reflector {
            cache: self.cache.clone(),
            access: self.access.clone(),
            scope,
            index,
            settled,
        };
        self.tasks.lock().spawn(reflector.run(events));
        is_settled
    }
}

/// Returns the filters that together cover the objects of that kind which may be ours.
fn filters(kind: &Kind) -> Vec<Filter> {
    if CLUSTER_SCOPED_KINDS.contains(kind) || UNFILTERED_KINDS.contains(kind) {
        vec![Filter::All]
    } else if *kind == Kind::ENDPOINT_SLICE {
        vec![Filter::HasLabel(keys::SERVE)]
    } else {
        vec![Filter::HasLabel(keys::CLUSTER), Filter::OfJob]
    }
}

/// Copies the events of one watch into the cache.
struct Reflector {
    cache: Arc<Cache>,
    access: Arc<Access>,
    scope: Scope,
    /// The watch's index in its kind's table.
    index: usize,
    settled: watch::Sender<bool>,
}

impl Reflector {
    async fn run(self, mut events: BoxStream<'static, Result<WatchEvent, ApiError>>) {
        let Scope { kind, namespace, .. } = &self.scope;
        // Only the first error of a run of errors is logged.
        let mut is_failing = false;
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    // A list starts before its request is sent, so that proves nothing.
                    if !matches!(event, WatchEvent::ListStart) {
                        is_failing = false;
                    }
                    self.handle_event(event);
                }
                Err(error) => {
                    if !is_failing {
                        tracing::warn!(%kind, namespace, %error, "cannot watch; will keep trying");
                    }
                    is_failing = true;
                    self.handle_error(error);
                }
            }
        }
    }

    fn handle_event(&self, event: WatchEvent) {
        let kind = &self.scope.kind;
        match event {
            WatchEvent::ListStart => self.cache.with_table(kind, |table| table.start_list(self.index)),
            WatchEvent::ListEnd => {
                self.cache.edit(kind, |table| table.end_list(self.index));
                self.access.record_success(&self.scope, self.index);
                self.settled.send_replace(true);
            }
            WatchEvent::Present(object) => {
                // The echo of one of our own writes need not be parsed again.
                let known = self
                    .cache
                    .with_table(kind, |table| table.at_version(&object.metadata).cloned());
                if let Some(item) = known.or_else(|| Item::new(object)) {
                    self.cache.edit(kind, |table| table.watched(self.index, item));
                }
            }
            WatchEvent::Deleted(object) => {
                if let Some(item) = Item::new(object) {
                    self.cache.edit(kind, |table| table.watched_deletion(self.index, item));
                }
            }
        }
    }

    fn handle_error(&self, error: ApiError) {
        // While a list counts as running, every write to its kind is read back, in any namespace.
        self.cache
            .with_table(&self.scope.kind, |table| table.abandon_list(self.index));
        if error.is_permanent() {
            self.access.record_failure(&self.scope, self.index, error);
            self.settled.send_replace(true);
        }
    }
}

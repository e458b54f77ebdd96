//! Putting the parts together, and running them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_core::Config;
use tokio::sync::mpsc;

use crate::api::Api;
use crate::cache::{Cache, Watches};
use crate::leader::{Election, IDENTITY_PREFIX, LeadershipLost};
use crate::metrics::{Metered, Metrics};
use crate::modes::{DefaultMode, Loader, Registry};
use crate::ray::Transport;
use crate::router::Router;
use crate::{drive, events, modes};

#[derive(Clone)]
pub struct Options {
    pub config: Config,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Where revisions, and the ConfigMaps and Secrets of SubmissionModes, are kept.
    pub own_namespace: String,
    /// `None` to run without an election.
    pub lease_namespace: Option<String>,
    /// Sets this replica apart from others.
    pub identity: String,
    /// Passes at once, for each kind of resource.
    pub concurrency: usize,
    /// The modes that need no SubmissionMode.
    pub default_modes: Vec<DefaultMode>,
    pub kuberay_metrics: bool,
}

/// The outside world.
#[derive(Clone)]
pub struct Surroundings {
    pub api: Arc<dyn Api>,
    pub ray: Arc<dyn Transport>,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's paused clock from this origin. Guests then run on the runtime's own thread, so that a run
    /// can be repeated exactly.
    Virtual(Timestamp, tokio::time::Instant),
}

impl Clock {
    pub fn now(self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual(origin, started) => origin.saturating_add(started.elapsed()).unwrap_or(origin),
        }
    }

    /// Runs what may take long without holding up the async tasks. `None` if it panicked.
    pub(crate) async fn offload<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        match self {
            Self::System => {
                let span = tracing::Span::current();
                tokio::task::spawn_blocking(move || span.in_scope(work)).await.ok()
            }
            Self::Virtual(..) => Some(work()),
        }
    }
}

/// What every task shares.
pub(crate) struct Context {
    pub options: Options,
    pub api: Arc<dyn Api>,
    pub ray: Arc<dyn Transport>,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
    pub cache: Arc<Cache>,
    pub watches: Watches,
    pub router: Arc<Router>,
    pub modes: Registry,
    pub metrics: Arc<Metrics>,
    pub events: mpsc::Sender<events::Report>,
    pub is_synced: AtomicBool,
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

pub struct Operator {
    pub(crate) context: Arc<Context>,
    woken: mpsc::UnboundedReceiver<ObjectRef>,
    reports: mpsc::Receiver<events::Report>,
}

impl Operator {
    pub fn new(mut options: Options, Surroundings { api, ray, loader, clock }: Surroundings) -> Self {
        options.identity.insert_str(0, IDENTITY_PREFIX);
        let ((router, woken), (events, reports)) = (Router::new(), events::channel());
        let (router, metrics) = (Arc::new(router), Arc::new(Metrics::default()));
        let cache = Arc::new(Cache::new({
            let (router, metrics) = (router.clone(), metrics.clone());
            move |change| {
                metrics.observe(change);
                router.route(change);
            }
        }));
        let api: Arc<dyn Api> = Arc::new(Metered { api, metrics: metrics.clone() });
        let watches = Watches::new(api.clone(), cache.clone(), options.namespaces.clone());
        let (modes, is_synced) = (Registry::default(), AtomicBool::new(false));
        let context =
            Context { options, api, ray, loader, clock, cache, watches, router, modes, metrics, events, is_synced };
        Self { context: Arc::new(context), woken, reports }
    }

    /// Runs until `shutdown` completes or the lease is lost. Either way, no write starts after it returns.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), LeadershipLost> {
        let Self { context, woken, reports } = self;
        let mut election = context.options.lease_namespace.as_ref().map(|namespace| Election::new(&context, namespace));
        let work = async {
            sync(&context).await;
            let lease = match &mut election {
                Some(election) => Some((election.acquire().await, &*election)),
                None => None,
            };
            tracing::info!("leading");
            context.metrics.leader.set(1);
            let hold = async {
                match lease {
                    Some((since, election)) => election.hold(since).await,
                    None => std::future::pending().await,
                }
            };
            let lead = async {
                tokio::join!(biased; modes::maintain(&context), drive::all(&context, woken), events::post_all(context.clone(), reports));
                std::future::pending().await
            };
            tokio::select! { biased; lost = hold => lost, never = lead => never }
        };
        tokio::select! { biased; () = shutdown => {}, lost = work => return Err(lost) }
        if let Some(election) = election {
            election.release().await;
        }
        Ok(())
    }
}

async fn sync(context: &Context) {
    let needed = [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD, Kind::SERVICE, Kind::JOB];
    // Without its CRD, or the right to read it, there simply are no SubmissionModes.
    let modes = async { context.watches.ensure(&Kind::SUBMISSION_MODE).await };
    let needed = futures::future::join_all(needed.iter().map(|kind| async move {
        while context.watches.ensure(kind).await.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }));
    _ = tokio::join!(biased; modes, needed);
    context.is_synced.store(true, Ordering::Relaxed);
    tracing::info!("caches are synced");
}

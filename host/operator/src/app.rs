//! Wiring the parts together, and running them. No other file knows them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use rayprism_api::Kind;
use rayprism_core::Config;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::controllers::{
    ClusterController, CronJobController, JobController, ModeController, PolicyController, PoolController,
    ServiceController,
};
use crate::engine::{Applier, Engine, Wakeups};
use crate::guests::signature::TrustedKeys;
use crate::guests::{self, Catalog, DefaultMode, Loader, Namespaces, PolicyCatalog, Sources, Store};
use crate::kube::cache::{Cache, CachedClient};
use crate::kube::lease::{Election, IDENTITY_PREFIX, LeadershipLost};
use crate::kube::{Api, events};
use crate::logs::{Budget, LogStore};
use crate::metrics::{Metered, Metrics};
use crate::ray::{Dashboards, Transport};
use crate::server::{Certificate, Endpoints, Webhook};

#[derive(Clone)]
pub struct Options {
    pub config: Config,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// Where revisions, and the ConfigMaps and Secrets of SubmissionModes and RayPolicies, are kept.
    pub own_namespace: String,
    /// `None` to run without an election.
    pub lease_namespace: Option<String>,
    /// Sets this replica apart from others.
    pub identity: String,
    /// Reconciles at once, for each kind of resource.
    pub concurrency: usize,
    /// The modes that need no SubmissionMode.
    pub default_modes: Vec<DefaultMode>,
    /// Whether SubmissionModes count. If they do and cannot be listed, no attempt starts.
    pub submission_modes: bool,
    /// Whether RayPolicies count. If they do and cannot be listed, no Pod is created.
    pub policies: bool,
    pub trusted_keys: Option<TrustedKeys>,
    pub kuberay_metrics: bool,
    pub log_store: Option<Arc<LogStore>>,
}

/// What the simulator replaces.
#[derive(Clone)]
pub struct Dependencies {
    pub api: Arc<dyn Api>,
    pub ray: Arc<dyn Transport>,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
}

pub struct Operator {
    engine: Arc<Engine>,
    store: Arc<Store>,
    log_budget: Budget,
    endpoints: Arc<Endpoints>,
    election: Option<Election>,
    post_events: BoxFuture<'static, ()>,
    /// The kinds that count, and whose CRDs may be absent.
    optional_kinds: Vec<Kind>,
    config: Config,
    webhook: Option<BoxFuture<'static, ()>>,
}

impl Operator {
    pub fn new(
        options: Options,
        Dependencies {
            api,
            ray,
            loader,
            clock,
        }: Dependencies,
    ) -> Self {
        let Options {
            mut config,
            namespaces,
            kuberay_metrics,
            trusted_keys,
            ..
        } = options;
        config.logs.has_store = options.log_store.is_some();
        let (identity, metrics) = (
            format!("{IDENTITY_PREFIX}{}", options.identity),
            Arc::new(Metrics::default()),
        );
        let api: Arc<dyn Api> = Arc::new(Metered {
            api,
            metrics: metrics.clone(),
        });
        let (recorder, post_events) =
            events::recorder(api.clone(), identity.clone(), clock, metrics.dropped_events.clone());
        let election = options
            .lease_namespace
            .as_ref()
            .map(|it| Election::new(api.clone(), clock, identity, it, namespaces.is_empty()));

        // The cache tells the engine of each change, and the engine's controllers read the cache.
        let listener = Arc::new(OnceLock::<Weak<Engine>>::new());
        let cache = Arc::new(Cache::new({
            let (metrics, engine) = (metrics.clone(), listener.clone());
            move |change| {
                metrics.observe(change);
                engine
                    .get()
                    .and_then(Weak::upgrade)
                    .inspect(|engine| engine.route(change));
            }
        }));
        let client = CachedClient::new(api.clone(), cache.clone(), namespaces.clone());
        let wakeups = Arc::new(Wakeups::new(cache.clone()));
        let namespaces = Namespaces {
            client: client.clone(),
            watched: namespaces,
        };
        let catalog = Arc::new(Catalog::new(namespaces.clone(), wakeups.clone(), metrics.clone()));
        let policies = Arc::new(PolicyCatalog {
            is_enabled: options.policies,
            namespaces,
            wakeups: wakeups.clone(),
            metrics: metrics.clone(),
            clock,
            state: Default::default(),
        });
        let store = Arc::new(Store {
            catalog: catalog.clone(),
            policies: policies.clone(),
            sources: Sources {
                api: api.clone(),
                namespace: options.own_namespace,
                trusted_keys,
            },
            loader,
            clock,
            defaults: options.default_modes,
            lease_namespace: options.lease_namespace,
            lock: Default::default(),
        });
        let applier = Applier {
            client: client.clone(),
            recorder,
            clock,
            metrics: metrics.clone(),
        };
        let log_budget = Budget {
            applier: applier.clone(),
            settings: config.logs,
            namespaces: catalog.namespaces.watched.clone(),
        };
        let dashboards = Arc::new(Dashboards {
            transport: ray,
            api,
            clock,
            metrics: metrics.clone(),
        });

        let engine = Engine::new(applier, wakeups, options.concurrency)
            .with(ModeController {
                catalog: catalog.clone(),
                store: store.clone(),
            })
            .with(PolicyController { store: store.clone() })
            .with(ClusterController::new(config.clone(), policies.clone()))
            .with(PoolController {
                config: config.clone(),
                policies: policies.clone(),
                dashboards: dashboards.clone(),
            })
            .with(ServiceController {
                config: config.clone(),
                cache: cache.clone(),
                policies: policies.clone(),
                dashboards: dashboards.clone(),
            })
            .with(CronJobController { config: config.clone() })
            .with(JobController::new(
                config.clone(),
                cache,
                catalog.clone(),
                policies.clone(),
                dashboards,
                options.log_store,
            ));
        let (required_kinds, is_synced) = (engine.required_kinds.clone(), AtomicBool::new(false));
        let endpoints = Arc::new(Endpoints {
            client,
            catalog,
            policies,
            metrics,
            clock,
            kuberay_metrics,
            required_kinds,
            is_synced,
        });
        let engine = Arc::new(engine);
        _ = listener.set(Arc::downgrade(&engine));
        let optional_kinds = [
            (options.submission_modes, Kind::SUBMISSION_MODE),
            (options.policies, Kind::RAY_POLICY),
            (true, Kind::RAY_CLUSTER_POOL),
            (true, Kind::RAY_SERVICE),
            (config.gates.cron_jobs, Kind::RAY_CRON_JOB),
        ];
        let optional_kinds = optional_kinds
            .into_iter()
            .filter_map(|(counts, kind)| counts.then_some(kind))
            .collect();
        Self {
            engine,
            store,
            log_budget,
            endpoints,
            election,
            post_events: post_events.boxed(),
            optional_kinds,
            config,
            webhook: None,
        }
    }

    /// While it runs, serves the ValidatingWebhookConfiguration of that name on `listener`.
    pub fn add_webhook(&mut self, name: &str, listener: TcpListener) {
        let Store { sources, clock, .. } = &*self.store;
        let certificate = Certificate::new(sources.api.clone(), *clock, name, &sources.namespace);
        self.webhook = Some(
            Webhook::new(self.config.clone(), self.store.clone(), certificate)
                .serve(listener)
                .boxed(),
        );
    }

    /// Serves `/metrics`, `/healthz` and `/readyz` on `listener`, in the background.
    pub fn serve(&self, listener: TcpListener) {
        self.endpoints.clone().serve(listener);
    }

    /// Runs until `shutdown` completes or the lease is lost. Either way, no write starts after it returns.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), LeadershipLost> {
        let Self {
            engine,
            store,
            log_budget,
            endpoints,
            mut election,
            post_events,
            optional_kinds,
            webhook,
            ..
        } = self;
        let has_webhook = webhook.is_some();
        let _webhook = JoinSet::from_iter(webhook);
        let work = async {
            sync(&endpoints, &optional_kinds).await;
            let lease = match &mut election {
                Some(election) => {
                    let since = tokio::select! {
                        biased;
                        since = election.acquire() => since,
                        never = guests::mirror(&store), if has_webhook => match never {},
                    };
                    Some((since, &*election))
                }
                None => None,
            };
            let was_standby = lease.is_some_and(|(_, election)| election.has_waited());
            tracing::info!("leading");
            endpoints.metrics.leader.set(1);
            let hold = async {
                match lease {
                    Some((since, election)) => election.hold(since).await,
                    None => std::future::pending().await,
                }
            };
            let keep_revisions = async {
                store.open().await;
                tokio::join!(biased; store.load_pinned(), guests::collect_unused(&store));
            };
            let lead = async {
                // A watch that lags has yet to show what the last leader wrote, and would have us write it again.
                if was_standby {
                    endpoints.client.watches.restart();
                    sync(&endpoints, &optional_kinds).await;
                }
                tokio::join!(biased; engine.run(), keep_revisions, log_budget.enforce(), post_events);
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

/// Returns once the required kinds have been listed, and the replica is ready.
async fn sync(
    Endpoints {
        client,
        required_kinds,
        is_synced,
        ..
    }: &Endpoints,
    optional_kinds: &[Kind],
) {
    let optional = join_all(optional_kinds.iter().map(|kind| client.watches.ensure(kind)));
    let required = client.watches.require(required_kinds);
    tokio::join!(biased; optional, required);
    is_synced.store(true, Ordering::Relaxed);
    tracing::info!("caches are synced");
}

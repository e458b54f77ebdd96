//! Wiring the parts together, and running them. No other file knows them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use rayprism_api::Kind;
use rayprism_core::Config;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::calls;
use crate::clock::Clock;
use crate::controllers::{
    ClusterController, CronJobController, GuestController, JobController, PoolController, ServiceController,
    Supervision,
};
use crate::engine::{Applier, Engine, Lookups, SealKey, Wakeups};
use crate::guests::saved::Saver;
use crate::guests::signature::TrustedKeys;
use crate::guests::{
    self, DefaultMode, Loader, ModeCatalog, Namespaces, PoliciesInForce, PolicyCatalog, SavedIndex, Sources, Store,
};
use crate::kube::cache::{Cache, CachedClient};
use crate::kube::lease::{Election, IDENTITY_PREFIX, LeadershipLost};
use crate::kube::{Api, events};
use crate::logs::{Budget, LogStore};
use crate::metrics::{Metered, Metrics};
use crate::ray::{Dashboards, Transport};
use crate::server::{Certificate, Endpoints, Webhook};

/// The settings of one replica of the operator.
#[derive(Clone)]
pub struct Options {
    pub config: Config,
    /// The namespaces to watch. The list is empty for all.
    pub namespaces: Vec<String>,
    /// This namespace holds the saved revisions, and the ConfigMaps and Secrets of SubmissionModes and RayPolicies.
    pub own_namespace: String,
    /// This is `None` to run without an election.
    pub lease_namespace: Option<String>,
    /// This sets the replica apart from others.
    pub identity: String,
    /// How many reconciles run at once, for each kind of resource.
    pub concurrency: usize,
    /// The modes that need no SubmissionMode.
    pub default_modes: Vec<DefaultMode>,
    /// Whether SubmissionModes are enabled. If they are and cannot be listed, no attempt starts.
    pub submission_modes: bool,
    /// Whether RayPolicies are enabled. If they are and cannot be listed, no Pod is created.
    pub policies: bool,
    /// If there are any keys, only a guest that one of them has signed is loaded.
    pub trusted_keys: Option<TrustedKeys>,
    /// Whether KubeRay's metrics are served beside ours.
    pub kuberay_metrics: bool,
    /// Where whole logs are saved, if anywhere.
    pub log_store: Option<Arc<LogStore>>,
}

impl Options {
    /// Returns the enabled kinds that are watched from the start, but whose CRDs may be absent.
    fn optional_kinds(&self) -> Vec<Kind> {
        let mut kinds = Vec::new();
        if self.submission_modes {
            kinds.push(Kind::SUBMISSION_MODE);
        }
        if self.policies {
            kinds.push(Kind::RAY_POLICY);
        }
        kinds.extend([Kind::RAY_CLUSTER_POOL, Kind::RAY_SERVICE]);
        if self.config.gates.cron_jobs {
            kinds.push(Kind::RAY_CRON_JOB);
        }
        kinds
    }
}

/// The operator's ways to the world outside, which the simulator replaces.
#[derive(Clone)]
pub struct Dependencies {
    pub api: Arc<dyn Api>,
    pub ray: Arc<dyn Transport>,
    /// The way to the endpoints that guests call.
    pub calls: Arc<dyn calls::Transport>,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
}

/// One replica of the operator.
pub struct Operator {
    controllers: Controllers,
    election: Option<Election>,
    post_events: BoxFuture<'static, ()>,
    config: Config,
    webhook: Option<BoxFuture<'static, ()>>,
}

impl Operator {
    /// Builds and connects the parts. Nothing is watched or written until `run` is called.
    pub fn new(mut options: Options, dependencies: Dependencies) -> Self {
        options.config.logs.has_store = options.log_store.is_some();
        let clock = dependencies.clock;
        let metrics = Arc::new(Metrics::default());
        let api: Arc<dyn Api> = Arc::new(Metered {
            api: dependencies.api,
            metrics: metrics.clone(),
        });

        let identity = format!("{IDENTITY_PREFIX}{}", options.identity);
        let dropped_events = metrics.dropped_events.clone();
        let (recorder, post_events) = events::recorder(api.clone(), identity.clone(), clock, dropped_events);
        let watches_all = options.namespaces.is_empty();
        let election = options
            .lease_namespace
            .as_ref()
            .map(|namespace| Election::new(api.clone(), clock, identity, namespace, watches_all));

        // The cache tells the engine of each change, and the engine's controllers read the cache.
        let listener = Arc::new(OnceLock::new());
        let cache = new_cache(metrics.clone(), listener.clone());
        let wakeups = Arc::new(Wakeups::new(cache.clone()));
        let client = CachedClient::new(api.clone(), cache, options.namespaces.clone());
        let applier = Applier {
            lookups: Lookups::new(client.clone(), wakeups.clone()),
            seal_key: SealKey::new(api, &options.own_namespace),
            client,
            recorder,
            clock,
            metrics: metrics.clone(),
        };
        let store = new_store(&options, &applier, &wakeups, dependencies.loader);
        let engine = new_engine(
            &options,
            &applier,
            wakeups,
            &store,
            dependencies.ray,
            dependencies.calls,
        );
        listener.get_or_init(|| Arc::downgrade(&engine));

        let endpoints = Arc::new(Endpoints {
            client: applier.client.clone(),
            modes: store.modes.clone(),
            policies: store.policies.clone(),
            metrics,
            clock,
            kuberay_metrics: options.kuberay_metrics,
            required_kinds: engine.required_kinds.clone(),
            is_synced: AtomicBool::new(false),
        });
        let log_budget = Budget {
            applier,
            settings: options.config.logs,
            namespaces: options.namespaces.clone(),
        };
        let controllers = Controllers {
            engine,
            store,
            log_budget,
            endpoints,
            optional_kinds: options.optional_kinds(),
        };
        Self {
            controllers,
            election,
            post_events: post_events.boxed(),
            config: options.config,
            webhook: None,
        }
    }

    /// Has [`Self::run`] serve the ValidatingWebhookConfiguration of that name on `listener`.
    pub fn add_webhook(&mut self, name: &str, listener: TcpListener) {
        let store = &self.controllers.store;
        let certificate = Certificate::new(store.sources.api.clone(), store.clock, name, &store.sources.namespace);
        let lookups = self.controllers.engine.lookups();
        let webhook = Webhook::new(self.config.clone(), store.clone(), lookups, certificate);
        self.webhook = Some(webhook.serve(listener).boxed());
    }

    /// Serves `/metrics`, `/healthz` and `/readyz` on `listener`, in the background.
    pub fn serve(&self, listener: TcpListener) {
        self.controllers.endpoints.clone().serve(listener);
    }

    /// Fills the cache, waits for the Lease if there is an election, and then runs the controllers.
    ///
    /// It ends when the Lease is lost, or when `shutdown` completes, in which case it releases the Lease. Either way,
    /// no write starts after it returns.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), LeadershipLost> {
        let controllers = self.controllers;
        let post_events = self.post_events;
        let mut election = self.election;
        let has_webhook = self.webhook.is_some();
        // A standby serves the webhook too. Dropping the set ends it.
        let _webhook = JoinSet::from_iter(self.webhook);

        let work = async {
            controllers.sync_caches().await;
            let Some(election) = &mut election else {
                controllers.announce_leadership();
                return controllers.lead(post_events).await;
            };
            let since = tokio::select! {
                biased;
                since = election.acquire() => since,
                // A standby's webhook needs the guests that the leader has loaded.
                never = guests::mirror(&controllers.store), if has_webhook => match never {},
            };
            controllers.announce_leadership();
            let was_standby = election.has_waited();
            let lead = async {
                if was_standby {
                    controllers.list_again().await;
                }
                controllers.lead(post_events).await
            };
            tokio::select! {
                biased;
                lost = election.hold(since) => lost,
                never = lead => never,
            }
        };
        tokio::select! {
            biased;
            () = shutdown => {}
            lost = work => return Err(lost),
        }

        if let Some(election) = election {
            election.release().await;
        }
        Ok(())
    }
}

/// The controllers, with the parts that work beside them.
struct Controllers {
    engine: Arc<Engine>,
    store: Arc<Store>,
    log_budget: Budget,
    endpoints: Arc<Endpoints>,
    /// The enabled kinds whose CRDs may be absent.
    optional_kinds: Vec<Kind>,
}

impl Controllers {
    /// Starts the watches and waits for their first lists, and then marks the replica as ready.
    ///
    /// A list that fails for a lasting cause is not waited for, provided that at least one namespace can be served.
    async fn sync_caches(&self) {
        let watches = &self.endpoints.client.watches;
        let optional = join_all(self.optional_kinds.iter().map(|kind| watches.ensure(kind)));
        let required = watches.require(&self.endpoints.required_kinds);
        tokio::join!(biased; optional, required);
        self.endpoints.is_synced.store(true, Ordering::Relaxed);
        tracing::info!("caches are synced");
    }

    /// Restarts the watches, and waits for fresh lists. A standby's watch that lags has yet to show what the last
    /// leader wrote, and would have us write it again.
    async fn list_again(&self) {
        self.endpoints.client.watches.restart();
        self.sync_caches().await;
    }

    fn announce_leadership(&self) {
        tracing::info!("leading");
        self.endpoints.metrics.leader.set(1);
    }

    /// Does what only the leader may do: it reconciles, loads and collects saved revisions, keeps saved logs within
    /// their budget, and posts events. It never returns, so `Never` can be any type.
    async fn lead<Never>(&self, post_events: BoxFuture<'static, ()>) -> Never {
        let keep_revisions = async {
            self.store.open().await;
            tokio::join!(biased; guests::load_pinned(&self.store), guests::collect_unused(&self.store));
        };
        tokio::join!(biased; self.engine.run(), keep_revisions, self.log_budget.enforce(), post_events);
        std::future::pending().await
    }
}

/// Returns a cache that reports each change to the metrics, and to the engine once `listener` has it.
fn new_cache(metrics: Arc<Metrics>, listener: Arc<OnceLock<Weak<Engine>>>) -> Arc<Cache> {
    Arc::new(Cache::new(move |change| {
        metrics.observe(change);
        if let Some(engine) = listener.get().and_then(Weak::upgrade) {
            engine.route(change);
        }
    }))
}

/// Returns the store of guests, with the catalogs of modes and policies.
fn new_store(options: &Options, applier: &Applier, wakeups: &Arc<Wakeups>, loader: Arc<dyn Loader>) -> Arc<Store> {
    let metrics = &applier.metrics;
    let clock = applier.clock;
    let namespaces = Namespaces {
        client: applier.client.clone(),
        watched: options.namespaces.clone(),
    };
    let saved = Arc::new(SavedIndex::new(&options.namespaces));
    let modes = ModeCatalog::new(namespaces.clone(), saved.clone(), wakeups.clone(), metrics.clone());
    let in_force = PoliciesInForce::new(namespaces, wakeups.clone(), metrics.clone(), clock, options.policies);
    let policies = PolicyCatalog::new(in_force, wakeups.clone(), metrics.clone());
    Arc::new(Store {
        modes: Arc::new(modes),
        policies: Arc::new(policies),
        saved,
        sources: Sources {
            api: applier.client.api.clone(),
            namespace: options.own_namespace.clone(),
            trusted_keys: options.trusted_keys.clone(),
        },
        loader,
        clock,
        defaults: options.default_modes.clone(),
        saver: Saver {
            namespaces: options.namespaces.clone(),
            lease_namespace: options.lease_namespace.clone(),
        },
        lock: Default::default(),
    })
}

/// Returns the engine with every controller. When it starts, it reconciles the kinds in this order.
fn new_engine(
    options: &Options,
    applier: &Applier,
    wakeups: Arc<Wakeups>,
    store: &Arc<Store>,
    ray: Arc<dyn Transport>,
    calls: Arc<dyn calls::Transport>,
) -> Arc<Engine> {
    let config = &options.config;
    let cache = &applier.client.cache;
    let modes = &store.modes;
    let policies = &store.policies;
    let dashboards = Arc::new(Dashboards {
        transport: ray,
        api: applier.client.api.clone(),
        clock: applier.clock,
        metrics: applier.metrics.clone(),
    });
    let sender = calls::Sender::new(
        calls,
        applier.client.api.clone(),
        options.own_namespace.clone(),
        applier.metrics.clone(),
    );
    let supervision = Arc::new(Supervision::new(sender, dashboards.clone(), cache.clone()));

    let engine = Engine::new(applier.clone(), wakeups, options.concurrency)
        .with(GuestController {
            catalog: modes.clone(),
            store: store.clone(),
            namespaces: modes.namespaces.clone(),
        })
        .with(GuestController {
            catalog: policies.clone(),
            store: store.clone(),
            namespaces: modes.namespaces.clone(),
        })
        .with(ClusterController::new(
            config.clone(),
            policies.clone(),
            supervision.clone(),
        ))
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
            supervision: supervision.clone(),
        })
        .with(CronJobController { config: config.clone() })
        .with(JobController::new(
            config.clone(),
            cache.clone(),
            modes.clone(),
            policies.clone(),
            dashboards,
            options.log_store.clone(),
            supervision,
        ));
    Arc::new(engine)
}

//! Prometheus metrics. Their names and labels are an interface: `docs/operating.md` lists them.

mod jobs;
mod kuberay;
mod policies;
mod pools;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use jiff::Timestamp;
pub(crate) use policies::PolicyHealth;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use rayprism_api::guest::Fault;
use rayprism_api::{AttemptRecord, Json, Kind, ObjectRef, Phase, RayJob};
use rayprism_runtime::Usage;
use serde_json::Value;
use tokio::time::Instant;

use crate::kube::cache::{Cache, Change};
use crate::kube::{Api, ApiError, Patch, Result, Scope, WatchEvent};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    registry: Registry,
    reconciles: Counters,
    reconcile_seconds: Histograms,
    queue_seconds: Histograms,
    api_calls: Counters,
    api_seconds: Histograms,
    ray_polls: Counters,
    guest_calls: Counters,
    guest_seconds: Histograms,
    guest_fuel: Counters,
    policy_calls: Counters,
    policy_seconds: Histograms,
    webhook_seconds: Histograms,
    attempts: Counters,
    namespace_attempts: Counters,
    taken_clusters: Counters,
    cold_starts: Counters,
    log_saves: Counters,
    dropped_logs: Counters,
    pub dropped_events: Counter,
    pub leader: Gauge,
    history: kuberay::History,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("rayprism");
        let all = &mut registry;
        Self {
            reconciles: add(all, "reconciles", "Reconciles of a resource"),
            reconcile_seconds: add_times(
                all,
                "reconcile_duration_seconds",
                "Time of a reconcile, with its writes",
            ),
            queue_seconds: add_times(all, "queue_delay_seconds", "Time that a reconcile waited in the queue"),
            api_calls: add(all, "api_requests", "Requests to the API server; code 0 is no answer"),
            api_seconds: add_times(
                all,
                "api_request_duration_seconds",
                "Time of a request to the API server",
            ),
            ray_polls: add(all, "ray_polls", "Questions to Ray about a job"),
            guest_calls: add(all, "guest_calls", "Calls to a guest"),
            guest_seconds: add_times(all, "guest_call_duration_seconds", "Time of a call to a guest"),
            guest_fuel: add(all, "guest_fuel", "Fuel that guests have used"),
            policy_calls: add(all, "policy_calls", "Calls to a policy's guest"),
            policy_seconds: add_times(
                all,
                "policy_call_duration_seconds",
                "Time of a call to a policy's guest",
            ),
            webhook_seconds: add_times(all, "webhook_duration_seconds", "Time of an answer to the API server"),
            attempts: add(all, "attempts", "Attempts that have ended"),
            namespace_attempts: add(all, "namespace_attempts", "Attempts that have ended, by namespace"),
            taken_clusters: add(all, "pool_taken", "Attempts that have taken a cluster from a pool"),
            cold_starts: add(
                all,
                "pool_cold_starts",
                "Attempts that have not, in a namespace that has pools",
            ),
            log_saves: add(all, "log_saves", "Attempts whose log was to be saved"),
            dropped_logs: add(
                all,
                "dropped_logs",
                "Saved logs that were deleted to keep within a limit",
            ),
            dropped_events: add(all, "dropped_events", "Kubernetes events that could not be recorded"),
            leader: add(all, "leader", "Whether this replica leads"),
            history: kuberay::History::default(),
            registry,
        }
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// From 0.1 ms to 26 s.
fn add_times(registry: &mut Registry, name: &str, help: &str) -> Histograms {
    let times = Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 10)));
    registry.register(name, help, times.clone());
    times
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs
        .into_iter()
        .map(|(name, value)| (name, value.to_owned()))
        .collect()
}

fn pass_on_log(mode: Option<&str>, policy: Option<&str>, usage: &Usage) {
    for (level, line) in &usage.log {
        match *level {
            tracing::Level::DEBUG => tracing::debug!(target: "guest", mode, policy, line),
            tracing::Level::INFO => tracing::info!(target: "guest", mode, policy, line),
            _ => tracing::warn!(target: "guest", mode, policy, line),
        }
    }
}

impl Metrics {
    /// For a reconcile that ends now.
    pub fn reconciled(&self, kind: &Kind, error: Option<&ApiError>, woken: Instant, started: Instant) {
        let (kind, result) = (
            &*kind.kind,
            error.map_or("ok", |error| if error.code == 409 { "conflict" } else { "error" }),
        );
        self.reconciles
            .get_or_create(&labels([("kind", kind), ("result", result)]))
            .inc();
        let kind = labels([("kind", kind)]);
        self.queue_seconds
            .get_or_create(&kind)
            .observe((started - woken).as_secs_f64());
        self.reconcile_seconds
            .get_or_create(&kind)
            .observe(started.elapsed().as_secs_f64());
    }

    pub fn ray_poll(&self, result: &str) {
        self.ray_polls.get_or_create(&labels([("result", result)])).inc();
    }

    /// Also passes on what the guest logged.
    pub fn guest_call(&self, mode: &str, revision: &str, fault: Option<&Fault>, usage: &Usage) {
        let result = fault.map_or("ok", Fault::reason);
        self.guest_calls
            .get_or_create(&labels([("mode", mode), ("revision", revision), ("result", result)]))
            .inc();
        let guest = labels([("mode", mode), ("revision", revision)]);
        self.guest_seconds
            .get_or_create(&guest)
            .observe(usage.elapsed.as_secs_f64());
        self.guest_fuel.get_or_create(&guest).inc_by(usage.fuel);
        pass_on_log(Some(mode), None, usage);
    }

    pub fn policy_call(&self, policy: &str, fault: Option<&Fault>, usage: &Usage) {
        self.policy_calls
            .get_or_create(&labels([
                ("name", policy),
                ("result", fault.map_or("ok", Fault::reason)),
            ]))
            .inc();
        self.policy_seconds
            .get_or_create(&labels([("name", policy)]))
            .observe(usage.elapsed.as_secs_f64());
        pass_on_log(None, Some(policy), usage);
    }

    pub fn webhook_answered(&self, result: &str, started: Instant) {
        self.webhook_seconds
            .get_or_create(&labels([("result", result)]))
            .observe(started.elapsed().as_secs_f64());
    }

    /// Counts an attempt that this operator has just ended. Each label's value lives for ever, so the caller must
    /// not pass a record whose mode or revision its author has made up.
    pub fn attempt_ended(&self, job: &RayJob, record: &AttemptRecord) {
        let outcome = (
            "outcome",
            if job.status.phase == Phase::Complete {
                "Complete"
            } else {
                "Failed"
            },
        );
        let (namespace, reason) = (
            ("namespace", job.metadata.namespace.as_str()),
            ("reason", job.status.reason.as_str()),
        );
        let (mode, revision) = (("mode", record.mode.as_str()), ("revision", record.revision.as_str()));
        self.attempts
            .get_or_create(&labels([mode, revision, outcome, reason]))
            .inc();
        self.namespace_attempts
            .get_or_create(&labels([namespace, outcome, reason]))
            .inc();
    }

    /// For a record that this operator has just made. No label names the pool, since users can make any number of them.
    pub fn attempt_started(&self, namespace: &str, record: &AttemptRecord) {
        if let Some(cold_start) = &record.cold_start {
            self.cold_starts
                .get_or_create(&labels([("namespace", namespace), ("cause", &cold_start.cause)]))
                .inc();
        } else if !record.pool.is_empty() {
            self.taken_clusters
                .get_or_create(&labels([("namespace", namespace)]))
                .inc();
        }
    }

    pub fn log_saved(&self, namespace: &str, is_ok: bool) {
        self.log_saves
            .get_or_create(&labels([
                ("namespace", namespace),
                ("result", if is_ok { "ok" } else { "failed" }),
            ]))
            .inc();
    }

    pub fn log_dropped(&self, namespace: &str, limit: &str) {
        self.dropped_logs
            .get_or_create(&labels([("namespace", namespace), ("limit", limit)]))
            .inc();
    }

    pub fn observe(&self, change: &Change) {
        self.history.observe(change);
    }
}

/// What is read at each scrape, and not counted as it happens.
pub(crate) struct Scrape<'a> {
    pub now: Timestamp,
    pub cache: &'a Cache,
    pub is_ready: bool,
    /// Each SubmissionMode's name, and whether it is ready.
    pub modes: Vec<(String, bool)>,
    /// Each namespace of `--watch-namespace`, and whether it is served.
    pub namespaces: Vec<(String, bool)>,
    pub policies: Vec<PolicyHealth>,
    pub with_kuberay: bool,
}

pub(crate) fn render(metrics: &Metrics, scrape: Scrape) -> String {
    let mut registry = Registry::default();
    let ours = registry.sub_registry_with_prefix("rayprism");
    add::<Gauge>(ours, "ready", "Whether this replica is ready").set(scrape.is_ready.into());
    let modes: Family<Labels, Gauge> = add(ours, "mode_ready", "Whether a SubmissionMode's spec has loaded");
    jobs::register(
        ours,
        &scrape.cache.jobs(),
        (metrics.leader.get() == 1).then_some(scrape.now),
    );
    policies::register(ours, &scrape.policies);
    pools::register(ours, scrape.cache);
    let served: Family<Labels, Gauge> = add(ours, "namespace_served", "Whether a watched namespace can be listed");
    for (namespace, is_served) in scrape.namespaces {
        served
            .get_or_create(&labels([("namespace", &namespace)]))
            .set(is_served.into());
    }
    for (name, is_ready) in scrape.modes {
        modes.get_or_create(&labels([("name", &name)])).set(is_ready.into());
    }
    // As in KubeRay, where a standby has no caches: a sum over the replicas must count each job once.
    if scrape.with_kuberay && metrics.leader.get() == 1 {
        metrics
            .history
            .register(registry.sub_registry_with_prefix("kuberay"), scrape.cache);
    }
    let mut text = String::new();
    _ = [&metrics.registry, &registry].map(|registry| prometheus_text::encode(&mut text, registry));
    text
}

/// Counts and times another [`Api`].
pub(crate) struct Metered {
    pub api: Arc<dyn Api>,
    pub metrics: Arc<Metrics>,
}

impl Metered {
    async fn measure<T>(&self, verb: &str, target: &ObjectRef, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (
            started,
            Metrics {
                api_calls, api_seconds, ..
            },
        ) = (Instant::now(), &*self.metrics);
        let result = call.await;
        let code = result.as_ref().map_or_else(|error| error.code, |_| 200).to_string();
        api_calls
            .get_or_create(&labels([("verb", verb), ("kind", &target.kind.kind), ("code", &code)]))
            .inc();
        api_seconds
            .get_or_create(&labels([("verb", verb)]))
            .observe(started.elapsed().as_secs_f64());
        result
    }
}

#[async_trait]
impl Api for Metered {
    async fn get(&self, target: &ObjectRef) -> Result<Json> {
        self.measure("get", target, self.api.get(target)).await
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json> {
        self.measure("create", target, self.api.create(target, object)).await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json> {
        self.measure(
            if how == Patch::Status { "status" } else { "patch" },
            target,
            self.api.patch(target, how, patch),
        )
        .await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()> {
        self.measure("delete", target, self.api.delete(target, uid, foreground))
            .await
    }

    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()> {
        self.measure("delete", target, self.api.delete_unchanged(target, version))
            .await
    }

    async fn stream_log(&self, pod: &ObjectRef, container: &str) -> Result<BoxStream<'static, Result<bytes::Bytes>>> {
        self.measure("log", pod, self.api.stream_log(pod, container)).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        self.api.watch(scope)
    }
}

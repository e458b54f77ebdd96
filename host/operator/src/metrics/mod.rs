//! Prometheus metrics. Their names and labels are an interface: `docs/operating.md` lists them.

mod kuberay;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rayprism_api::job::{AttemptRecord, Phase, RayJob};
use rayprism_api::json::Json;
use rayprism_api::object::ObjectRef;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::{self, Api, Patch, Scope, WatchEvent};
use crate::cache::Change;
use crate::operator::Context;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    passes: Counters,
    pass_seconds: Histograms,
    queue_seconds: Histograms,
    api_calls: Counters,
    api_seconds: Histograms,
    ray_polls: Counters,
    guest_calls: Counters,
    guest_seconds: Histograms,
    guest_fuel: Counters,
    attempts: Counters,
    pub dropped_events: Counter,
    pub leader: Gauge,
    history: kuberay::History,
}

impl Default for Metrics {
    fn default() -> Self {
        // From 0.1 ms to 26 s.
        let seconds = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 10)));
        Self {
            passes: Counters::default(),
            pass_seconds: seconds(),
            queue_seconds: seconds(),
            api_calls: Counters::default(),
            api_seconds: seconds(),
            ray_polls: Counters::default(),
            guest_calls: Counters::default(),
            guest_seconds: seconds(),
            guest_fuel: Counters::default(),
            attempts: Counters::default(),
            dropped_events: Counter::default(),
            leader: Gauge::default(),
            history: kuberay::History::default(),
        }
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    // The encoder does not escape, and some values are users' text.
    pairs.into_iter().map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_"))).collect()
}

impl Metrics {
    pub fn pass(&self, kind: &str, result: &str, waited: Duration, took: Duration) {
        self.passes.get_or_create(&labels([("kind", kind), ("result", result)])).inc();
        let kind = labels([("kind", kind)]);
        self.queue_seconds.get_or_create(&kind).observe(waited.as_secs_f64());
        self.pass_seconds.get_or_create(&kind).observe(took.as_secs_f64());
    }

    pub fn ray_poll(&self, result: &str) {
        self.ray_polls.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn guest_call(&self, mode: &str, revision: &str, result: &str, usage: &rayprism_runtime::Usage) {
        self.guest_calls.get_or_create(&labels([("mode", mode), ("revision", revision), ("result", result)])).inc();
        let guest = labels([("mode", mode), ("revision", revision)]);
        self.guest_seconds.get_or_create(&guest).observe(usage.elapsed.as_secs_f64());
        self.guest_fuel.get_or_create(&guest).inc_by(usage.fuel);
    }

    /// Counts an attempt that this operator has just ended.
    pub fn attempt_ended(&self, job: &RayJob) {
        let record = AttemptRecord::stored(job).unwrap_or_default();
        let outcome = if job.status.phase == Phase::Complete { "Complete" } else { "Failed" };
        let (mode, revision) = (("mode", record.mode.as_str()), ("revision", record.revision.as_str()));
        self.attempts
            .get_or_create(&labels([mode, revision, ("outcome", outcome), ("reason", &job.status.reason)]))
            .inc();
    }

    pub fn observe(&self, change: &Change) {
        self.history.observe(change);
    }
}

pub(crate) fn render(context: &Context) -> String {
    let metrics = &context.metrics;
    let mut registry = Registry::default();
    let ours = registry.sub_registry_with_prefix("rayprism");
    ours.register("reconciles", "Passes over a resource", metrics.passes.clone());
    ours.register("reconcile_duration_seconds", "Time of a pass, with its writes", metrics.pass_seconds.clone());
    ours.register("queue_delay_seconds", "Time that a pass waited for its turn", metrics.queue_seconds.clone());
    ours.register("api_requests", "Requests to the API server; code 0 is no answer", metrics.api_calls.clone());
    ours.register("api_request_duration_seconds", "Time of a request to the API server", metrics.api_seconds.clone());
    ours.register("ray_polls", "Questions to Ray about a job", metrics.ray_polls.clone());
    ours.register("guest_calls", "Calls to a guest", metrics.guest_calls.clone());
    ours.register("guest_call_duration_seconds", "Time of a call to a guest", metrics.guest_seconds.clone());
    ours.register("guest_fuel", "Fuel that guests have used", metrics.guest_fuel.clone());
    ours.register("attempts", "Attempts that have ended", metrics.attempts.clone());
    ours.register("dropped_events", "Kubernetes events that could not be recorded", metrics.dropped_events.clone());
    ours.register("leader", "Whether this replica leads", metrics.leader.clone());
    let (jobs, modes) = (Family::<Labels, Gauge>::default(), Family::<Labels, Gauge>::default());
    for job in context.cache.jobs() {
        jobs.get_or_create(&labels([("phase", &job.status.phase.to_string())])).inc();
    }
    for (name, is_ready) in context.modes.readiness() {
        modes.get_or_create(&labels([("name", &name)])).set(is_ready.into());
    }
    ours.register("jobs", "RayJobs in each phase", jobs);
    ours.register("mode_ready", "Whether a SubmissionMode's spec has loaded", modes);
    // As in KubeRay, where a standby has no caches: a sum over the replicas must count each job once.
    if context.options.kuberay_metrics && metrics.leader.get() == 1 {
        metrics.history.register(registry.sub_registry_with_prefix("kuberay"), &context.cache);
    }
    let mut text = String::new();
    _ = prometheus_client::encoding::text::encode_registry(&mut text, &registry);
    as_prometheus_text(&text)
}

/// The encoder writes OpenMetrics, which describes a counter by its name without `_total`. The older format, which
/// every tool reads, differs only in that.
fn as_prometheus_text(open_metrics: &str) -> String {
    let counters = open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    counters.fold(open_metrics.to_owned(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
}

/// Counts and times another [`Api`].
pub(crate) struct Metered {
    pub api: Arc<dyn Api>,
    pub metrics: Arc<Metrics>,
}

impl Metered {
    async fn measure<T>(
        &self,
        verb: &str,
        target: &ObjectRef,
        call: impl Future<Output = api::Result<T>>,
    ) -> api::Result<T> {
        let started = Instant::now();
        let result = call.await;
        let code = result.as_ref().map_or_else(|error| error.code, |_| 200).to_string();
        self.metrics
            .api_calls
            .get_or_create(&labels([("verb", verb), ("kind", &target.kind.kind), ("code", &code)]))
            .inc();
        self.metrics.api_seconds.get_or_create(&labels([("verb", verb)])).observe(started.elapsed().as_secs_f64());
        result
    }
}

#[async_trait]
impl Api for Metered {
    async fn get(&self, target: &ObjectRef) -> api::Result<Json> {
        self.measure("get", target, self.api.get(target)).await
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> api::Result<Json> {
        self.measure("create", target, self.api.create(target, object)).await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> api::Result<Json> {
        self.measure(if how == Patch::Status { "status" } else { "patch" }, target, self.api.patch(target, how, patch))
            .await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> api::Result<()> {
        self.measure("delete", target, self.api.delete(target, uid, foreground)).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, api::Result<WatchEvent>> {
        self.api.watch(scope)
    }
}

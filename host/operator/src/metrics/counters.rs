//! The metrics that are counted as things happen.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rayprism_api::guest::Fault;
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob};
use rayprism_runtime::Usage;
use tokio::time::Instant;
use tracing::Level;

use super::families::{Counters, Durations, add, labels};
use super::kuberay::RetriedAttempts;
use crate::kube::ApiError;
use crate::kube::cache::Change;

/// What has come of one try to send a guest's call.
#[derive(Clone, Copy)]
pub(crate) enum CallOutcome {
    /// The endpoint has answered with this status.
    Answered(u16),
    Unanswered,
    /// No request could be made, as when the endpoint's Secret is missing.
    Unsent,
}

pub(crate) struct Metrics {
    pub(super) registry: Registry,
    reconciles: Counters,
    reconcile_duration: Durations,
    queue_delay: Durations,
    api_requests: Counters,
    api_request_duration: Durations,
    ray_polls: Counters,
    guest_calls: Counters,
    guest_call_duration: Durations,
    guest_fuel: Counters,
    policy_calls: Counters,
    policy_call_duration: Durations,
    endpoint_calls: Counters,
    webhook_duration: Durations,
    attempts: Counters,
    namespace_attempts: Counters,
    pool_taken: Counters,
    pool_cold_starts: Counters,
    log_saves: Counters,
    dropped_logs: Counters,
    pub dropped_events: Counter,
    pub leader: Gauge,
    pub(super) retried_attempts: RetriedAttempts,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("rayprism");
        let all = &mut registry;
        Self {
            reconciles: add(all, "reconciles", "Reconciles of a resource"),
            reconcile_duration: Durations::add(
                all,
                "reconcile_duration_seconds",
                "Time of a reconcile, with its writes",
            ),
            queue_delay: Durations::add(all, "queue_delay_seconds", "Time that a reconcile waited in the queue"),
            api_requests: add(all, "api_requests", "Requests to the API server; code 0 is no answer"),
            api_request_duration: Durations::add(
                all,
                "api_request_duration_seconds",
                "Time of a request to the API server",
            ),
            ray_polls: add(all, "ray_polls", "Questions to Ray about a job or about activity"),
            guest_calls: add(all, "guest_calls", "Calls to a guest"),
            guest_call_duration: Durations::add(all, "guest_call_duration_seconds", "Time of a call to a guest"),
            guest_fuel: add(all, "guest_fuel", "Fuel that guests have used"),
            policy_calls: add(all, "policy_calls", "Calls to a policy's guest"),
            policy_call_duration: Durations::add(
                all,
                "policy_call_duration_seconds",
                "Time of a call to a policy's guest",
            ),
            endpoint_calls: add(all, "endpoint_calls", "Tries to send a guest's call to an endpoint"),
            webhook_duration: Durations::add(all, "webhook_duration_seconds", "Time of an answer to the API server"),
            attempts: add(all, "attempts", "Attempts that have ended"),
            namespace_attempts: add(all, "namespace_attempts", "Attempts that have ended, by namespace"),
            pool_taken: add(all, "pool_taken", "Attempts that have taken a cluster from a pool"),
            pool_cold_starts: add(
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
            retried_attempts: RetriedAttempts::default(),
            registry,
        }
    }
}

impl Metrics {
    /// Counts a reconcile that has just ended. It was due at `woken`, and got its turn at `started`.
    pub fn reconciled(&self, kind: &Kind, error: Option<&ApiError>, woken: Instant, started: Instant) {
        let result = match error {
            None => "ok",
            Some(error) if error.is_conflict() => "conflict",
            Some(_) => "error",
        };
        increment(&self.reconciles, [("kind", &kind.kind), ("result", result)]);
        let by_kind = labels([("kind", &kind.kind)]);
        self.queue_delay.observe(&by_kind, started - woken);
        self.reconcile_duration.observe(&by_kind, started.elapsed());
    }

    /// Counts a request to the API server that has just ended.
    pub(super) fn api_request(&self, verb: &str, kind: &Kind, code: u16, started: Instant) {
        let code = code.to_string();
        increment(
            &self.api_requests,
            [("verb", verb), ("kind", &kind.kind), ("code", &code)],
        );
        self.api_request_duration
            .observe(&labels([("verb", verb)]), started.elapsed());
    }

    pub fn ray_polled<T, E>(&self, outcome: &Result<T, E>) {
        let result = if outcome.is_ok() { "answered" } else { "silent" };
        increment(&self.ray_polls, [("result", result)]);
    }

    /// Counts a call to a mode's guest, and logs the lines that the guest wrote.
    pub fn guest_call(&self, mode: &str, revision: &str, fault: Option<&Fault>, usage: &Usage) {
        let result = fault.map_or("ok", Fault::reason);
        increment(
            &self.guest_calls,
            [("mode", mode), ("revision", revision), ("result", result)],
        );
        let by_guest = labels([("mode", mode), ("revision", revision)]);
        self.guest_call_duration.observe(&by_guest, usage.elapsed);
        self.guest_fuel.get_or_create(&by_guest).inc_by(usage.fuel);
        log_guest_lines(Some(mode), None, usage);
    }

    /// Counts a call to a policy's guest, and logs the lines that the guest wrote.
    pub fn policy_call(&self, policy: &str, fault: Option<&Fault>, usage: &Usage) {
        let result = fault.map_or("ok", Fault::reason);
        increment(&self.policy_calls, [("name", policy), ("result", result)]);
        self.policy_call_duration
            .observe(&labels([("name", policy)]), usage.elapsed);
        log_guest_lines(None, Some(policy), usage);
    }

    /// Counts one try to send a call. Only an admin can add to the names of guests and of endpoints.
    pub fn endpoint_called(&self, guest: &str, endpoint: &str, outcome: CallOutcome) {
        let outcome = match outcome {
            CallOutcome::Answered(..300) => "2xx",
            CallOutcome::Answered(300..400) => "3xx",
            CallOutcome::Answered(400..500) => "4xx",
            CallOutcome::Answered(500..) => "5xx",
            CallOutcome::Unanswered => "unanswered",
            CallOutcome::Unsent => "unsent",
        };
        increment(
            &self.endpoint_calls,
            [("guest", guest), ("endpoint", endpoint), ("outcome", outcome)],
        );
    }

    pub fn webhook_answered(&self, result: &str, started: Instant) {
        self.webhook_duration
            .observe(&labels([("result", result)]), started.elapsed());
    }

    /// Counts an attempt that this operator has just ended.
    ///
    /// Each value of a label lives for ever, so the caller must not pass a record whose mode or revision the job's
    /// author has made up.
    pub fn attempt_ended(&self, job: &RayJob, record: &AttemptRecord) {
        let outcome = match job.status.phase {
            Phase::Complete => ("outcome", "Complete"),
            _ => ("outcome", "Failed"),
        };
        let reason = ("reason", job.status.reason.as_str());
        let mode = ("mode", record.mode.as_str());
        let revision = ("revision", record.revision.as_str());
        let namespace = ("namespace", job.metadata.namespace.as_str());
        increment(&self.attempts, [mode, revision, outcome, reason]);
        increment(&self.namespace_attempts, [namespace, outcome, reason]);
    }

    /// Counts a new attempt as a cold start or as having taken a pool's cluster, as its record says. An attempt whose
    /// record says neither is not counted.
    ///
    /// No label names the pool, since users can make any number of pools.
    pub fn attempt_started(&self, namespace: &str, record: &AttemptRecord) {
        if let Some(cold_start) = &record.cold_start {
            increment(
                &self.pool_cold_starts,
                [("namespace", namespace), ("cause", &cold_start.cause)],
            );
        } else if !record.pool.is_empty() {
            increment(&self.pool_taken, [("namespace", namespace)]);
        }
    }

    pub fn log_saved(&self, namespace: &str, is_ok: bool) {
        let result = if is_ok { "ok" } else { "failed" };
        increment(&self.log_saves, [("namespace", namespace), ("result", result)]);
    }

    pub fn log_dropped(&self, namespace: &str, limit: &str) {
        increment(&self.dropped_logs, [("namespace", namespace), ("limit", limit)]);
    }

    /// Follows a change in the cache, to remember the attempts that are retried. KubeRay's metrics need them.
    pub fn observe(&self, change: &Change) {
        self.retried_attempts.observe(change);
    }
}

fn increment<const N: usize>(counters: &Counters, pairs: [(&'static str, &str); N]) {
    counters.get_or_create(&labels(pairs)).inc();
}

fn log_guest_lines(mode: Option<&str>, policy: Option<&str>, usage: &Usage) {
    for (level, line) in &usage.log {
        match *level {
            Level::DEBUG => tracing::debug!(target: "guest", mode, policy, line),
            Level::INFO => tracing::info!(target: "guest", mode, policy, line),
            _ => tracing::warn!(target: "guest", mode, policy, line),
        }
    }
}

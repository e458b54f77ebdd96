//! Sending the calls of all workloads, a few at a time to each endpoint.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::supervision::CallAnswer;
use rayprism_core::supervision::CallTask;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::access::Access;
use super::transport::Transport;
use crate::kube::{Api, Unusable};
use crate::metrics::{CallOutcome, Metrics};

pub(super) const DEADLINE: Duration = Duration::from_secs(10);
pub(super) const CALLS_AT_ONCE: usize = 16;
/// A Secret is read at most this often, and so a new value takes effect within this time.
pub(super) const SECRET_LIFETIME: Duration = Duration::from_secs(10);

pub(crate) struct Sender {
    transport: Arc<dyn Transport>,
    api: Arc<dyn Api>,
    /// The namespace of the endpoints' Secrets.
    namespace: String,
    metrics: Arc<Metrics>,
    lanes: Mutex<BTreeMap<LaneKey, Arc<Lane>>>,
}

/// One guest's endpoint. An edit to the endpoint gives it a new lane, so no call waits behind those to an old URL.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LaneKey {
    guest: String,
    endpoint: String,
    url: Option<String>,
    secret_name: Option<String>,
}

/// What the calls to one endpoint share.
struct Lane {
    permits: Semaphore,
    /// This stays locked while the Secret is read, so that calls which come together share one read.
    access: AsyncMutex<Option<CachedAccess>>,
}

struct CachedAccess {
    read_at: Instant,
    access: Result<Arc<Access>, Unusable>,
}

impl Sender {
    pub fn new(transport: Arc<dyn Transport>, api: Arc<dyn Api>, namespace: String, metrics: Arc<Metrics>) -> Self {
        Self {
            transport,
            api,
            namespace,
            metrics,
            lanes: Mutex::default(),
        }
    }

    /// Waits for the call's turn, sends it once, and counts and logs what came of that.
    pub(super) async fn send(&self, task: &CallTask) -> Result<CallAnswer, Unusable> {
        let lane = self.lane(task);
        let _permit = lane.permits.acquire().await;
        let (outcome, result) = self.exchange(&lane, task).await;

        let guest = &task.id.guest;
        let endpoint = &task.endpoint.name;
        let key = &task.id.key;
        self.metrics.endpoint_called(guest, endpoint, outcome);
        match &result {
            Ok(answer) => tracing::debug!(guest, endpoint, key, status = answer.status, "a call was answered"),
            Err(error) => tracing::warn!(guest, endpoint, key, %error, "a call failed"),
        }
        result
    }

    async fn exchange(&self, lane: &Lane, task: &CallTask) -> (CallOutcome, Result<CallAnswer, Unusable>) {
        let access = self.access(lane, task).await;
        let request = match access.and_then(|access| access.request(task)) {
            Ok(request) => request,
            Err(error) => return (CallOutcome::Unsent, Err(error)),
        };
        let result = match timeout(DEADLINE, self.transport.send(request)).await {
            Ok(result) => result,
            Err(_elapsed) => Err(format!("no answer within {} s", DEADLINE.as_secs()).into()),
        };
        match &result {
            Ok(answer) => (CallOutcome::Answered(answer.status), result),
            Err(_) => (CallOutcome::Unanswered, result),
        }
    }

    async fn access(&self, lane: &Lane, task: &CallTask) -> Result<Arc<Access>, Unusable> {
        let mut cached = lane.access.lock().await;
        if let Some(cached) = cached.as_ref().filter(|cached| cached.is_fresh()) {
            return cached.access.clone();
        }
        let access = Access::read(&*self.api, &self.namespace, &task.endpoint).await;
        let access = access.map(Arc::new);
        *cached = Some(CachedAccess {
            read_at: Instant::now(),
            access: access.clone(),
        });
        access
    }

    /// Returns the call's lane, and drops those that no longer hold anything of use.
    fn lane(&self, task: &CallTask) -> Arc<Lane> {
        let key = LaneKey {
            guest: task.id.guest.clone(),
            endpoint: task.endpoint.name.clone(),
            url: task.endpoint.url.clone(),
            secret_name: task.endpoint.secret_name.clone(),
        };
        let new_lane = || Lane {
            permits: Semaphore::new(CALLS_AT_ONCE),
            access: AsyncMutex::default(),
        };
        let mut lanes = self.lanes.lock();
        lanes.retain(|_, lane| Arc::strong_count(lane) > 1 || lane.has_fresh_access());
        lanes.entry(key).or_insert_with(|| Arc::new(new_lane())).clone()
    }
}

impl Lane {
    fn has_fresh_access(&self) -> bool {
        let cached = self.access.try_lock();
        cached.is_ok_and(|cached| cached.as_ref().is_some_and(CachedAccess::is_fresh))
    }
}

impl CachedAccess {
    fn is_fresh(&self) -> bool {
        self.read_at.elapsed() < SECRET_LIFETIME
    }
}

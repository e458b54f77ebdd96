//! Leader election, on the Lease that KubeRay uses too, so that the two never run at once.
//!
//! The lease crates sleep until a lease would expire, which makes a handover take that long; this one polls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use parking_lot::Mutex;
use rayprism_api::{Json, Kind, ObjectRef};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Api, ApiError, Filter, Patch, Scope};
use crate::clock::Clock;

pub const LEASE_NAME: &str = "ray-operator-leader";
/// What sets our holders apart from KubeRay's.
pub(crate) const IDENTITY_PREFIX: &str = "rayprism_";

const DURATION_SECONDS: i32 = 15;
/// A leader that has not renewed for this long stops, well before another may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A server that takes half a second over a renewal is busy.
const RENEWAL_OVERDUE: Duration = Duration::from_millis(3500);
const POLL_EVERY: Duration = Duration::from_millis(500);
const POLL_FOR_KUBERAY_EVERY: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error("lost the lease {LEASE_NAME}: {0}")]
pub struct LeadershipLost(String);

/// Tells a client's other requests when to leave the API server to the Lease.
#[derive(Default)]
pub(super) struct Renewals {
    /// This is when the last renewal that succeeded was sent. It is `None` unless this process has led.
    last: Mutex<Option<Instant>>,
    renewed: Notify,
}

impl Renewals {
    pub fn note(&self, sent: Instant) {
        *self.last.lock() = Some(sent);
        self.renewed.notify_waiters();
    }

    /// Returns once the Lease has been renewed, or lost. One renewal is enough, even if it was so slow that the next
    /// is overdue already, since a server that is always slow would otherwise get no other request.
    pub async fn wait_while_overdue(&self) {
        let renewed = self.renewed.notified();
        let Some(last) = *self.last.lock() else { return };
        if (RENEWAL_OVERDUE..RENEW_DEADLINE).contains(&last.elapsed()) {
            _ = timeout_at(last + RENEW_DEADLINE, renewed).await;
        }
    }
}

pub(crate) struct Election {
    api: Arc<dyn Api>,
    clock: Clock,
    identity: String,
    is_cluster_wide: bool,
    target: ObjectRef,
    /// By namespace: a lease's last version, and when we first saw that. Expiry goes by our own clock, not the holder's.
    seen: BTreeMap<String, (String, Instant)>,
    waiting_for: String,
    /// The lease as our last write left it. With this a renewal takes one request, not two.
    written: Mutex<Option<Lease>>,
}

impl Election {
    pub fn new(api: Arc<dyn Api>, clock: Clock, identity: String, namespace: &str, is_cluster_wide: bool) -> Self {
        let target = Kind::LEASE.named(namespace, LEASE_NAME);
        Self {
            api,
            clock,
            identity,
            is_cluster_wide,
            target,
            seen: BTreeMap::new(),
            waiting_for: String::new(),
            written: Mutex::default(),
        }
    }

    /// Returns when we lead, with the time from which that counts.
    pub async fn acquire(&mut self) -> Instant {
        loop {
            let started = Instant::now();
            let (obstacle, pause) = match self.try_acquire().await {
                Ok(None) => return started,
                Ok(Some(waiting)) => waiting,
                Err(error) => (format!("the API server: {error}"), POLL_EVERY * 4),
            };
            if obstacle != self.waiting_for {
                tracing::info!("not leading: waiting for {obstacle}");
                self.waiting_for = obstacle;
            }
            sleep(pause).await;
        }
    }

    /// Whether someone else may have led since this process started.
    pub fn has_waited(&self) -> bool {
        !self.waiting_for.is_empty()
    }

    /// `None` if we lead; otherwise what for and how long to wait.
    async fn try_acquire(&mut self) -> Result<Option<(String, Duration)>, ApiError> {
        // A lease that KubeRay left behind can then age while we stand by, and delays no takeover.
        if !self.has_waited() {
            self.live_kuberay().await?;
        }
        let lease = self.read().await?;
        let holder = lease
            .as_ref()
            .and_then(holder)
            .filter(|holder| *holder != self.identity);
        if let Some((holder, lease)) = holder.zip(lease.as_ref())
            && !self.has_expired(lease)
        {
            let namespace = &self.target.namespace;
            return Ok(Some((
                format!("{holder}, which holds the lease {namespace}/{LEASE_NAME}"),
                POLL_EVERY,
            )));
        }
        if let Some(namespace) = self.live_kuberay().await? {
            let remedy = "stop it, or give each operator its own namespaces with --watch-namespace";
            let kuberay = format!("KubeRay, which runs in the namespace {namespace}; {remedy}");
            return Ok(Some((kuberay, POLL_FOR_KUBERAY_EVERY)));
        }
        self.write(lease.as_ref(), &self.identity).await.map(|()| None)
    }

    fn has_expired(&mut self, lease: &Lease) -> bool {
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        let first = || (version.clone(), Instant::now());
        let seen = self
            .seen
            .entry(lease.metadata.namespace.clone().unwrap_or_default())
            .or_insert_with(first);
        if seen.0 != version {
            *seen = first();
        }
        seen.1.elapsed().as_secs() >= duration_seconds(lease).unsigned_abs().into()
    }

    /// An operator for all namespaces would fight a KubeRay in any of them.
    async fn live_kuberay(&mut self) -> Result<Option<String>, ApiError> {
        if !self.is_cluster_wide {
            return Ok(None);
        }
        let everywhere = Scope {
            kind: Kind::LEASE,
            namespace: None,
            filter: Filter::Named(LEASE_NAME.to_owned()),
        };
        let leases = self.api.list(&everywhere).await?;
        let leases = leases
            .iter()
            .filter_map(|lease| Json::of(lease).parse::<Lease>("").ok());
        let kuberays = leases.filter(|lease| holder(lease).is_some_and(|holder| !holder.starts_with(IDENTITY_PREFIX)));
        // Each is looked at, so that several age side by side.
        let live: Vec<_> = kuberays.filter(|lease| !self.has_expired(lease)).collect();
        Ok(live.into_iter().find_map(|lease| lease.metadata.namespace))
    }

    /// Renews until that fails.
    pub async fn hold(&self, mut renewed: Instant) -> LeadershipLost {
        let mut next = renewed + RENEW_EVERY;
        loop {
            let attempt = async {
                sleep_until(next).await;
                let started = Instant::now();
                self.pass_to(&self.identity)
                    .await
                    .map(|still_ours| still_ours.then_some(started))
            };
            match timeout_at(renewed + RENEW_DEADLINE, attempt).await {
                Ok(Ok(Some(started))) => {
                    renewed = started;
                    next = started + RENEW_EVERY;
                }
                Ok(Ok(None)) => return LeadershipLost("another operator holds it".to_owned()),
                Ok(Err(_)) => next = Instant::now() + POLL_EVERY,
                Err(_) => return LeadershipLost(format!("it could not be renewed for {} s", RENEW_DEADLINE.as_secs())),
            }
        }
    }

    /// Lets the next leader start at once.
    pub async fn release(&self) {
        if !matches!(
            tokio::time::timeout(Duration::from_secs(1), self.pass_to("")).await,
            Ok(Ok(_))
        ) {
            tracing::warn!("cannot release the lease; it will expire");
        }
    }

    /// Returns whether the lease was ours to pass on.
    async fn pass_to(&self, next: &str) -> Result<bool, ApiError> {
        let written = self.written.lock().take();
        if let Some(lease) = written {
            match self.write(Some(&lease), next).await {
                // Someone has changed or deleted it since, and only a read shows whose it is now.
                Err(error) if matches!(error.code, 404 | 409) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        match self.read().await?.filter(|lease| holder(lease) == Some(&self.identity)) {
            Some(lease) => self.write(Some(&lease), next).await.map(|()| true),
            None => Ok(false),
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.api
            .find(&self.target)
            .await?
            .map(|lease| lease.parse("").map_err(ApiError::no_answer))
            .transpose()
    }

    /// Fails if anyone has written the lease since it was read.
    async fn write(&self, read: Option<&Lease>, next: &str) -> Result<(), ApiError> {
        let now = MicroTime(self.clock.now());
        let mut lease =
            json!({"spec": {"holderIdentity": next, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}});
        if read.and_then(holder) != Some(next) {
            lease["spec"]["acquireTime"] = json!(now);
        }
        lease["metadata"] =
            json!({"name": LEASE_NAME, "resourceVersion": read.map(|lease| &lease.metadata.resource_version)});
        let written = match read {
            Some(_) => self.api.patch(&self.target, Patch::Merge, &lease).await?,
            None => self.api.create(&self.target, &lease).await?,
        };
        *self.written.lock() = written.parse("").ok();
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

fn duration_seconds(lease: &Lease) -> i32 {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.lease_duration_seconds)
        .unwrap_or(DURATION_SECONDS)
}

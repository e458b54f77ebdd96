//! Leader election, on the Lease that KubeRay uses too, so that the two operators never run at once.
//!
//! The crates for leases sleep until a Lease would expire, which makes each handover take that long. This code polls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use parking_lot::Mutex;
use rayprism_api::{Json, Kind, ObjectRef};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::api::{Api, Patch};
use super::error::ApiError;
use super::scope::{Filter, Scope};
use crate::clock::Clock;

pub const LEASE_NAME: &str = "ray-operator-leader";
/// This prefix sets our holders apart from KubeRay's.
pub(crate) const IDENTITY_PREFIX: &str = "rayprism_";
/// The holder of a Lease that has been released.
const NOBODY: &str = "";

const DURATION_SECONDS: i32 = 15;
/// A leader that has not renewed for this long stops, well before another may take over.
pub(super) const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(3);
const RELEASE_DEADLINE: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("lost the lease {LEASE_NAME}: {0}")]
pub struct LeadershipLost(String);

/// What a replica that does not lead is waiting for.
#[derive(Debug, thiserror::Error)]
enum WaitCause {
    #[error("{holder}, which holds the lease {namespace}/{LEASE_NAME}")]
    Holder { holder: String, namespace: String },
    #[error(
        "KubeRay, which runs in the namespace {namespace}; \
         stop it, or give each operator its own namespaces with --watch-namespace"
    )]
    KubeRay { namespace: String },
    #[error("the API server: {0}")]
    Api(#[from] ApiError),
}

impl WaitCause {
    fn retry_after(&self) -> Duration {
        match self {
            Self::Holder { .. } => POLL_EVERY,
            Self::KubeRay { .. } => Duration::from_secs(3),
            Self::Api(_) => Duration::from_secs(2),
        }
    }
}

/// What came of trying to write a Lease that we believed to be ours.
enum Update {
    Written,
    NotOurs,
}

/// A version of a Lease, and when we first saw it.
struct Sighting {
    version: String,
    at: Instant,
}

/// One replica's part in the election.
pub(crate) struct Election {
    api: Arc<dyn Api>,
    clock: Clock,
    identity: String,
    /// Whether this operator serves all namespaces.
    is_cluster_wide: bool,
    target: ObjectRef,
    /// The latest version of each namespace's Lease. Expiry goes by our own clock, and not by the holder's.
    sightings: BTreeMap<String, Sighting>,
    /// What we last logged that we are waiting for.
    logged_wait: Option<String>,
    /// The Lease as our last write left it. With this a renewal takes one request, and not two.
    written: Mutex<Option<Lease>>,
}

impl Election {
    pub fn new(api: Arc<dyn Api>, clock: Clock, identity: String, namespace: &str, is_cluster_wide: bool) -> Self {
        Self {
            api,
            clock,
            identity,
            is_cluster_wide,
            target: Kind::LEASE.named(namespace, LEASE_NAME),
            sightings: BTreeMap::new(),
            logged_wait: None,
            written: Mutex::default(),
        }
    }

    /// Waits until we lead, and returns the time from which the Lease counts.
    pub async fn acquire(&mut self) -> Instant {
        loop {
            let started = Instant::now();
            let Err(cause) = self.try_acquire().await else {
                return started;
            };
            let description = cause.to_string();
            if self.logged_wait.as_ref() != Some(&description) {
                tracing::info!("not leading: waiting for {description}");
                self.logged_wait = Some(description);
            }
            sleep(cause.retry_after()).await;
        }
    }

    /// Returns whether someone else may have led since this process started.
    pub fn has_waited(&self) -> bool {
        self.logged_wait.is_some()
    }

    /// Takes the Lease, unless another holder has it and it has not expired, or KubeRay is running. The error says what
    /// to wait for.
    async fn try_acquire(&mut self) -> Result<(), WaitCause> {
        // The first look is only for its sightings, so its answer is dropped. A Lease that KubeRay left behind then
        // ages while we stand by, and delays no takeover.
        if !self.has_waited() {
            self.find_running_kuberay().await?;
        }
        let lease = self.read().await?;
        if let Some(lease) = &lease
            && let Some(holder) = holder(lease)
            && holder != self.identity
            && !self.has_expired(lease)
        {
            return Err(WaitCause::Holder {
                holder: holder.to_owned(),
                namespace: self.target.namespace.clone(),
            });
        }
        if let Some(namespace) = self.find_running_kuberay().await? {
            return Err(WaitCause::KubeRay { namespace });
        }
        self.write(lease.as_ref(), &self.identity).await?;
        Ok(())
    }

    /// Notes the Lease's version, and returns whether we have seen that same version for the Lease's whole duration. So
    /// a Lease is not expired when it is first seen, however old its `renewTime` is.
    fn has_expired(&mut self, lease: &Lease) -> bool {
        let namespace = lease.metadata.namespace.clone().unwrap_or_default();
        let version = lease.metadata.resource_version.clone().unwrap_or_default();
        let unchanged_since = match self.sightings.get(&namespace) {
            Some(earlier) if earlier.version == version => earlier.at,
            _ => Instant::now(),
        };
        let sighting = Sighting {
            version,
            at: unchanged_since,
        };
        self.sightings.insert(namespace, sighting);
        unchanged_since.elapsed() >= duration(lease)
    }

    /// Returns a namespace whose Lease has not expired and has a holder without our prefix, which is taken to be
    /// KubeRay. It looks only if we serve all namespaces, and would therefore fight KubeRay.
    async fn find_running_kuberay(&mut self) -> Result<Option<String>, ApiError> {
        if !self.is_cluster_wide {
            return Ok(None);
        }
        let everywhere = Scope {
            kind: Kind::LEASE,
            namespace: None,
            filter: Filter::Named(LEASE_NAME.to_owned()),
        };
        let mut first_found = None;
        // The loop looks at every Lease, so that several age side by side.
        for object in self.api.list(&everywhere).await? {
            let Ok(lease) = Json::of(&object).parse::<Lease>("") else {
                continue;
            };
            let is_kuberays = holder(&lease).is_some_and(|holder| !holder.starts_with(IDENTITY_PREFIX));
            if is_kuberays && !self.has_expired(&lease) {
                first_found = first_found.or(lease.metadata.namespace);
            }
        }
        Ok(first_found)
    }

    /// Keeps renewing the Lease. Returns once it is no longer ours, or has not been renewed for `RENEW_DEADLINE`.
    /// `renewed_at` is what [`Self::acquire`] returned.
    pub async fn hold(&self, mut renewed_at: Instant) -> LeadershipLost {
        loop {
            match timeout_at(renewed_at + RENEW_DEADLINE, self.renew_at(renewed_at + RENEW_EVERY)).await {
                Ok(Ok(sent_at)) => renewed_at = sent_at,
                Ok(Err(lost)) => return lost,
                Err(_elapsed) => {
                    return LeadershipLost(format!("it could not be renewed for {} s", RENEW_DEADLINE.as_secs()));
                }
            }
        }
    }

    /// Waits until `next_try_at`, and then tries to renew until that succeeds or the Lease proves not to be ours. The
    /// caller sets the deadline.
    ///
    /// The result is the instant at which the successful request was sent. By counting from then, we stop before
    /// another replica may take over.
    async fn renew_at(&self, mut next_try_at: Instant) -> Result<Instant, LeadershipLost> {
        loop {
            sleep_until(next_try_at).await;
            let sent_at = Instant::now();
            match self.set_holder(&self.identity).await {
                Ok(Update::Written) => return Ok(sent_at),
                Ok(Update::NotOurs) => {
                    let cause = "another operator holds it, or someone has deleted or released it";
                    return Err(LeadershipLost(cause.to_owned()));
                }
                Err(error) => {
                    tracing::warn!("cannot renew the lease: {error}");
                    next_try_at = Instant::now() + POLL_EVERY;
                }
            }
        }
    }

    /// Gives the Lease up, so that the next leader can start at once.
    pub async fn release(&self) {
        let outcome = timeout(RELEASE_DEADLINE, self.set_holder(NOBODY)).await;
        if !matches!(outcome, Ok(Ok(_))) {
            tracing::warn!("cannot release the lease; it will expire");
        }
    }

    /// Writes the Lease with that holder, provided that it is still ours.
    async fn set_holder(&self, new_holder: &str) -> Result<Update, ApiError> {
        let written = self.written.lock().take();
        if let Some(lease) = written {
            match self.write(Some(&lease), new_holder).await {
                Ok(()) => return Ok(Update::Written),
                // Someone has changed or deleted it since, and only a read shows whose it is.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        match self.read().await? {
            Some(lease) if holder(&lease) == Some(&self.identity) => {
                self.write(Some(&lease), new_holder).await?;
                Ok(Update::Written)
            }
            _ => Ok(Update::NotOurs),
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        let Some(json) = self.api.find(&self.target).await? else {
            return Ok(None);
        };
        let lease = json.parse("").map_err(ApiError::no_answer)?;
        Ok(Some(lease))
    }

    /// Creates or updates the Lease, and keeps the answer in `written`. It fails if anyone has written the Lease since
    /// `current` was read.
    async fn write(&self, current: Option<&Lease>, new_holder: &str) -> Result<(), ApiError> {
        let now = MicroTime(self.clock.now());
        let mut spec =
            json!({"holderIdentity": new_holder, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now});
        if current.and_then(holder) != Some(new_holder) {
            spec["acquireTime"] = json!(now);
        }
        let version = current.and_then(|lease| lease.metadata.resource_version.as_ref());
        let lease = json!({"spec": spec, "metadata": {"name": LEASE_NAME, "resourceVersion": version}});
        let written = match current {
            Some(_) => self.api.patch(&self.target, Patch::Merge, &lease).await?,
            None => self.api.create(&self.target, &lease).await?,
        };
        *self.written.lock() = written.parse("").ok();
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| *holder != NOBODY)
}

fn duration(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    Duration::from_secs(seconds.unwrap_or(DURATION_SECONDS).unsigned_abs().into())
}

//! Reconciles RayServices.

use std::sync::Arc;

use rayprism_api::{Kind, Meta, ObjectRef, keys};
use rayprism_core::Config;
use rayprism_core::service::{self, Memory, Sources};
use tokio::sync::Notify;
use tracing::Span;

use super::supervised::{Supervised, Supervision};
use crate::engine::{Controller, Next, Wakeups, Writer};
use crate::guests::PolicyCatalog;
use crate::kube::Result;
use crate::kube::cache::{Cache, Change, Item};
use crate::ray::{Dashboards, ServeFollower};

pub(crate) struct ServiceController {
    pub config: Config,
    pub cache: Arc<Cache>,
    pub policies: Arc<PolicyCatalog>,
    pub dashboards: Arc<Dashboards>,
    pub supervision: Arc<Supervision>,
}

/// What one service keeps from one reconcile to the next.
pub(crate) struct State {
    memory: Memory,
    /// This deploys and watches the Serve applications in the background.
    follower: ServeFollower,
    supervised: Supervised,
}

impl Controller for ServiceController {
    const KIND: Kind = Kind::RAY_SERVICE;
    type State = State;

    /// The services' own kind is left out, since its CRD may be absent.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_CLUSTER, Kind::POD, Kind::SERVICE]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Service(service)) => wakeups.wake_one(&Self::KIND, &service.metadata),
            Some(Item::Cluster(cluster)) => wake_owner(&cluster.metadata, wakeups),
            Some(Item::Other(object)) if object.kind == Kind::NAMESPACE => {
                wakeups.wake_in(&Self::KIND, &object.metadata.name);
            }
            Some(item) if item.metadata().labels.contains_key(keys::SERVE) => {
                self.route_serving_object(item.metadata(), wakeups);
            }
            _ => {}
        }
        self.route_worker(change, wakeups);
    }

    fn new_state(&self, wake: Arc<Notify>) -> State {
        State {
            memory: Memory::default(),
            follower: ServeFollower::new(self.dashboards.clone(), wake.clone()),
            supervised: Supervised::new(self.supervision.clone(), wake, None),
        }
    }

    fn forget(&self, target: &ObjectRef) {
        // An empty report withdraws the service's policy failures.
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("service", namespace = target.namespace, service = target.name)
    }

    async fn reconcile(self: &Arc<Self>, state: &mut State, mut writer: Writer<'_>) -> Result<Next> {
        let Item::Service(service) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        let State {
            memory,
            follower,
            supervised,
        } = state;
        supervised.hand_over(&mut memory.supervision);

        let controller = self.clone();
        let last_memory = memory.clone();
        let reports = follower.reports();
        let calls_guest = !self.policies.is_empty();
        let deciding = writer.decide(calls_guest, move |world, now| {
            let sources = Sources {
                now,
                config: &controller.config,
                world,
                policies: &*controller.policies,
                reports: &reports,
            };
            service::decide(&service::observe(&service, &last_memory, &sources))
        });
        let Some((decision, next_memory)) = deciding.await? else {
            // The decision needed a kind that was not yet watched, and that is watched now.
            return Ok(Next::Now);
        };
        *memory = next_memory;
        supervised.set(writer.target, &memory.supervision.tasks);

        let policy_failures = memory.policy_failures().cloned().collect();
        self.policies.report(writer.target, "", policy_failures);

        // This comes before the effects, so that applications are deployed again even while the API server fails.
        follower.set(decision.tasks);
        writer.carry_out(&decision.kubernetes, &mut memory.pacing).await
    }
}

impl ServiceController {
    /// Wakes the service behind a worker's cluster, if its guests can see that the worker has changed.
    fn route_worker(&self, change: &Change, wakeups: &Wakeups) {
        let readers = &self.supervision.pod_readers;
        if let Some(cluster) = readers.changed_cluster(change)
            && let Some(cluster) = self.cache.get(&cluster)
            && let Some(service) = service_of(cluster.metadata())
        {
            readers.wake_if_reading(service, wakeups);
        }
    }

    /// Wakes the service behind a Pod, a serve Service, or an EndpointSlice, which has the labels of its Service.
    fn route_serving_object(&self, object: &Meta, wakeups: &Wakeups) {
        let Some(name) = object.label(keys::CLUSTER).or(object.label(keys::ORIGIN_NAME)) else {
            return;
        };
        // The name is either the service's or that of one of its clusters.
        wakeups.wake(Self::KIND.named(&object.namespace, name));
        if let Some(cluster) = self.cache.get(&Kind::RAY_CLUSTER.named(&object.namespace, name)) {
            wake_owner(cluster.metadata(), wakeups);
        }
    }
}

/// Wakes the service that controls a cluster, if one does.
fn wake_owner(cluster: &Meta, wakeups: &Wakeups) {
    if let Some(service) = service_of(cluster) {
        wakeups.wake(service);
    }
}

fn service_of(cluster: &Meta) -> Option<ObjectRef> {
    let owner = cluster.controller()?;
    (owner.kind == Kind::RAY_SERVICE.kind).then(|| Kind::RAY_SERVICE.named(&cluster.namespace, &owner.name))
}

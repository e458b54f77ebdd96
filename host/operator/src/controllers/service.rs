//! Reconciling RayServices.

use std::sync::Arc;

use rayprism_api::{Kind, Meta, ObjectRef, keys};
use rayprism_core::Config;
use rayprism_core::service::{self, Memory, ServiceDecision, Sources};
use tokio::sync::Notify;
use tracing::Span;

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
}

impl Controller for ServiceController {
    const KIND: Kind = Kind::RAY_SERVICE;
    type State = (Memory, ServeFollower);

    /// Not its own kind, whose CRD may be absent.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_CLUSTER, Kind::POD, Kind::SERVICE]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Service(service)) => wakeups.wake_one(&Self::KIND, &service.metadata),
            Some(Item::Cluster(cluster)) => wake_owner(&cluster.metadata, wakeups),
            Some(Item::Other(it)) if it.kind == Kind::NAMESPACE => wakeups.wake_in(&Self::KIND, &it.metadata.name),
            // A Pod, a serve Service, or an EndpointSlice, which has the labels of its Service.
            Some(item) if item.metadata().labels.contains_key(keys::SERVE) => {
                let metadata = item.metadata();
                let Some(name) = metadata.label(keys::CLUSTER).or(metadata.label(keys::ORIGIN_NAME)) else {
                    return;
                };
                wakeups.wake(Self::KIND.named(&metadata.namespace, name));
                let cluster = self.cache.get(&Kind::RAY_CLUSTER.named(&metadata.namespace, name));
                cluster.inspect(|cluster| wake_owner(cluster.metadata(), wakeups));
            }
            _ => {}
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> Self::State {
        (Memory::default(), ServeFollower::new(self.dashboards.clone(), wake))
    }

    fn forget(&self, target: &ObjectRef) {
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("service", namespace = target.namespace, service = target.name)
    }

    async fn reconcile(self: &Arc<Self>, (memory, follower): &mut Self::State, mut writer: Writer<'_>) -> Result<Next> {
        let (this, Item::Service(service)) = (self.clone(), writer.resource.clone()) else {
            return Ok(Next::Never);
        };
        let (earlier, reports) = (memory.clone(), follower.reports());
        let decided = writer.decide(!self.policies.is_empty(), move |world, now| {
            let sources = Sources {
                now,
                config: &this.config,
                world,
                policies: &*this.policies,
                reports: &reports,
            };
            service::decide(&service::observe(&service, &earlier, &sources))
        });
        let Some((
            ServiceDecision {
                kubernetes: decision,
                tasks,
            },
            later,
        )) = decided.await?
        else {
            return Ok(Next::Now);
        };
        *memory = later;
        self.policies
            .report(writer.target, "", memory.policy_failures().to_vec());
        // Before the effects, so that an API server that fails keeps no application from being deployed again.
        follower.set(tasks);
        writer.carry_out(&decision, &mut memory.pacing).await
    }
}

fn wake_owner(cluster: &Meta, wakeups: &Wakeups) {
    let owner = cluster
        .controller()
        .filter(|owner| owner.kind == Kind::RAY_SERVICE.kind);
    owner.inspect(|owner| wakeups.wake(Kind::RAY_SERVICE.named(&cluster.namespace, &owner.name)));
}

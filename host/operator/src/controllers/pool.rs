//! Reconciling RayClusterPools.

use std::sync::Arc;

use rayprism_api::{Kind, ObjectRef, keys};
use rayprism_core::Config;
use rayprism_core::pool::{self, Memory, Need, PoolDecision, Sources};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Next, Wakeups, Writer};
use crate::guests::PolicyCatalog;
use crate::kube::Result;
use crate::kube::cache::{Change, Item};
use crate::pool_inputs;
use crate::ray::{Dashboards, Inspector};

pub(crate) struct PoolController {
    pub config: Config,
    pub policies: Arc<PolicyCatalog>,
    pub dashboards: Arc<Dashboards>,
}

impl Controller for PoolController {
    const KIND: Kind = Kind::RAY_CLUSTER_POOL;
    type State = (Memory, Inspector);

    /// Not its own kind, whose CRD may be absent.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_CLUSTER, Kind::POD]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        route_need_of_room(change, wakeups);
        // The old version too, since a cluster that is taken no longer names its pool.
        for item in change.old.iter().chain(&change.new) {
            let metadata = item.metadata();
            let pool = match item {
                Item::Pool(_) => Some(metadata.name.as_str()),
                Item::Cluster(_) => metadata
                    .controller()
                    .filter(|it| it.kind == Self::KIND.kind)
                    .map(|it| &*it.name),
                Item::Pod(pod) if pod.is_head() => metadata.label(keys::POOL),
                Item::Other(it) if it.kind == Kind::NAMESPACE => return wakeups.wake_in(&Self::KIND, &metadata.name),
                _ => None,
            };
            pool.inspect(|name| wakeups.wake(Self::KIND.named(&metadata.namespace, name)));
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> Self::State {
        (Memory::default(), Inspector::new(self.dashboards.clone(), wake))
    }

    fn forget(&self, target: &ObjectRef) {
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("pool", namespace = target.namespace, pool = target.name)
    }

    async fn reconcile(
        self: &Arc<Self>,
        (memory, inspector): &mut Self::State,
        mut writer: Writer<'_>,
    ) -> Result<Next> {
        let (this, Item::Pool(pool)) = (self.clone(), writer.resource.clone()) else {
            return Ok(Next::Never);
        };
        let clock = writer.applier.clock;
        if memory.inputs.are_due(clock.now()) {
            pool_inputs::refresh(&*writer.applier.client.api, clock, &mut memory.inputs).await;
        }
        let (earlier, inspections) = (memory.clone(), inspector.answers());
        let decided = writer.decide(!self.policies.is_empty(), move |world, now| {
            let sources = Sources {
                now,
                config: &this.config,
                world,
                policies: &*this.policies,
                inspections: &inspections,
            };
            pool::decide(&pool::observe(&pool, &earlier, &sources))
        });
        let Some((
            PoolDecision {
                kubernetes: decision,
                inspections,
            },
            later,
        )) = decided.await?
        else {
            return Ok(Next::Now);
        };
        *memory = later;
        self.policies
            .report(writer.target, "", memory.policy_failures().to_vec());
        let Some(version) = writer.apply(&decision.effects, &mut memory.pacing).await? else {
            return Ok(Next::Now);
        };
        inspector.set(inspections);
        if let Some(status) = &decision.status {
            writer.set_status(&version, status).await?;
        }
        Ok(Next::after(&decision))
    }
}

/// Wakes the pools that must leave room for a workload, or need do so no longer.
fn route_need_of_room(change: &Change, wakeups: &Wakeups) {
    let need = |item: &Option<Item>| match item.as_ref()? {
        Item::Job(job) => Need::of_job(job),
        Item::Cluster(cluster) => Need::of_cluster(cluster),
        Item::Pod(pod) => Need::of_pod(pod),
        Item::Other(object) if object.kind == Kind::JOB => Need::of_batch_job(object),
        _ => None,
    };
    let is_starting = |item: &Option<Item>| matches!(item, Some(Item::Job(job)) if pool::is_starting(job));
    let has_started = is_starting(&change.old) && !is_starting(&change.new);
    if !has_started && need(&change.old) == need(&change.new) {
        return;
    }
    match change.item() {
        // Namespaces share the nodes.
        Some(Item::Pod(_)) => wakeups.wake_all(&Kind::RAY_CLUSTER_POOL),
        Some(item) => wakeups.wake_in(&Kind::RAY_CLUSTER_POOL, &item.metadata().namespace),
        None => {}
    }
}

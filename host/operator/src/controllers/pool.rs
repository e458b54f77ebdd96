//! Reconciles RayClusterPools.

use std::sync::Arc;

use rayprism_api::{Kind, ObjectRef, keys};
use rayprism_core::Config;
use rayprism_core::pool::{self, Memory, Need, Sources};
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

/// What one pool keeps from one reconcile to the next.
pub(crate) struct State {
    memory: Memory,
    /// This asks Ray about the pool's clusters in the background.
    inspector: Inspector,
}

impl Controller for PoolController {
    const KIND: Kind = Kind::RAY_CLUSTER_POOL;
    type State = State;

    /// The pools' own kind is left out, since its CRD may be absent.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_CLUSTER, Kind::POD]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        route_need_of_room(change, wakeups);
        if let Some(Item::Other(object)) = change.item()
            && object.kind == Kind::NAMESPACE
        {
            wakeups.wake_in(&Self::KIND, &object.metadata.name);
            return;
        }
        // The old version counts too, since a cluster that is taken no longer names its pool.
        for item in change.old.iter().chain(&change.new) {
            if let Some(pool) = pool_name(item) {
                wakeups.wake(Self::KIND.named(&item.metadata().namespace, pool));
            }
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> State {
        State {
            memory: Memory::default(),
            inspector: Inspector::new(self.dashboards.clone(), wake),
        }
    }

    fn forget(&self, target: &ObjectRef) {
        // An empty report withdraws the pool's policy failures.
        self.policies.report(target, "", Vec::new());
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("pool", namespace = target.namespace, pool = target.name)
    }

    async fn reconcile(self: &Arc<Self>, state: &mut State, mut writer: Writer<'_>) -> Result<Next> {
        let Item::Pool(pool) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        let State { memory, inspector } = state;
        let clock = writer.applier.clock;
        if memory.inputs.are_due(clock.now()) {
            pool_inputs::refresh(&*writer.applier.client.api, clock, &mut memory.inputs).await;
        }

        let controller = self.clone();
        let last_memory = memory.clone();
        let inspections = inspector.answers();
        let calls_guest = !self.policies.is_empty();
        let deciding = writer.decide(calls_guest, move |world, now| {
            let sources = Sources {
                now,
                config: &controller.config,
                world,
                policies: &*controller.policies,
                inspections: &inspections,
            };
            pool::decide(&pool::observe(&pool, &last_memory, &sources))
        });
        let Some((decision, next_memory)) = deciding.await? else {
            // The decision needed a kind that was not yet watched, and that is watched now.
            return Ok(Next::Now);
        };
        *memory = next_memory;

        let policy_failures = memory.policy_failures().to_vec();
        self.policies.report(writer.target, "", policy_failures);

        let Some(version) = writer.apply(&decision.kubernetes.effects, &mut memory.pacing).await? else {
            return Ok(Next::Now);
        };
        inspector.set(decision.inspections);
        if let Some(status) = &decision.kubernetes.status {
            writer.set_status(&version, status).await?;
        }
        Ok(Next::after(&decision.kubernetes))
    }
}

/// Returns the name of the item if it is a pool, or of the pool that owns a cluster, or that a head was made for.
fn pool_name(item: &Item) -> Option<&str> {
    match item {
        Item::Pool(pool) => Some(&pool.metadata.name),
        Item::Cluster(cluster) => match cluster.metadata.controller() {
            Some(owner) if owner.kind == Kind::RAY_CLUSTER_POOL.kind => Some(&owner.name),
            _ => None,
        },
        Item::Pod(pod) if pod.is_head() => pod.metadata.label(keys::POOL),
        _ => None,
    }
}

/// Wakes pools when a workload's need of room begins, changes or ends, or when a job is no longer starting. A Pod wakes
/// the pools of every namespace, and anything else only those of its own.
fn route_need_of_room(change: &Change, wakeups: &Wakeups) {
    let old = change.old.as_ref();
    let new = change.new.as_ref();
    let is_done_starting = old.is_some_and(is_starting_job) && !new.is_some_and(is_starting_job);
    if !is_done_starting && old.and_then(need_of) == new.and_then(need_of) {
        return;
    }
    match change.item() {
        // Namespaces share the nodes.
        Some(Item::Pod(_)) => wakeups.wake_all(&Kind::RAY_CLUSTER_POOL),
        Some(item) => wakeups.wake_in(&Kind::RAY_CLUSTER_POOL, &item.metadata().namespace),
        None => {}
    }
}

/// Returns the room that the object waits for, if it waits for any.
fn need_of(item: &Item) -> Option<Need> {
    match item {
        Item::Job(job) => Need::of_job(job),
        Item::Cluster(cluster) => Need::of_cluster(cluster),
        Item::Pod(pod) => Need::of_pod(pod),
        Item::Other(object) if object.kind == Kind::JOB => Need::of_batch_job(object),
        _ => None,
    }
}

fn is_starting_job(item: &Item) -> bool {
    matches!(item, Item::Job(job) if pool::is_starting(job))
}

//! All that a decision about a RayClusterPool rests on.

use jiff::Timestamp;
use rayprism_api::pool::Taken;
use rayprism_api::{Kind, Meta, ObjectRef, Phase, RayClusterPool, RayClusterPoolSpec, RayJob, Violation};
use serde_json::json;

use super::inspection::{Inspection, Inspections};
use super::member::{Member, members};
use super::memory::Memory;
use super::need::{self, Need};
use crate::admission::{authored_tags, check_pool};
use crate::config::Config;
use crate::names::content_hash;
use crate::policy::{Gate, Policies};
use crate::world::World;

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// The latest answers to an earlier decision's tasks.
    pub inspections: &'a Inspections,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) pool: &'a RayClusterPool,
    pub(super) memory: &'a Memory,
    pub(super) inspections: &'a Inspections,
    /// This is `None` if the pool's spec cannot be read.
    pub(super) spec: Option<RayClusterPoolSpec>,
    pub(super) violations: Vec<Violation>,
    pub(super) members: Vec<Member>,
    /// The workloads that wait for room.
    pub(super) needs: Vec<Need>,
    /// The clusters that were the pool's, and whose jobs are starting.
    pub(super) newly_taken: Vec<ObjectRef>,
    pub(super) gate: Gate<'a>,
}

pub fn observe<'a>(pool: &'a RayClusterPool, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let &Sources {
        now,
        config,
        world,
        policies,
        inspections,
    } = sources;
    let metadata = &pool.metadata;
    let (violations, spec) = match pool.spec.parse("spec") {
        Ok(spec) => (check_pool(metadata, &spec, config), Some(spec)),
        Err(violation) => (vec![violation], None),
    };
    let stored_denial = pool.status.policy_refusal.clone();
    Observed {
        now,
        config,
        pool,
        memory,
        inspections,
        spec,
        violations,
        members: members(metadata, world),
        needs: need::needs(&metadata.namespace, world),
        newly_taken: newly_taken(metadata, world),
        gate: Gate::new(
            now,
            config,
            world,
            policies,
            policies.select(metadata),
            stored_denial,
            || authored_hash(pool),
        ),
    }
}

/// Hashes what policies see of a pool, which scaling does not change. The hash is stored.
fn authored_hash(pool: &RayClusterPool) -> String {
    content_hash(&json!([
        pool.spec.value()["rayClusterSpec"],
        authored_tags(&pool.metadata)
    ]))
}

/// Returns whether the job may still need Pods before it can run: it is new, retrying or suspended, or it is
/// initializing or running and Ray has yet to show it.
pub fn is_starting(job: &RayJob) -> bool {
    let may_start = matches!(job.status.phase, Phase::New | Phase::Retrying | Phase::Suspended);
    let is_under_way = matches!(job.status.phase, Phase::Initializing | Phase::Running);
    may_start || (is_under_way && job.status.job_status.is_none())
}

/// Returns the clusters that were taken from this pool, are not being deleted, and whose job `is_starting`.
fn newly_taken(pool: &Meta, world: &dyn World) -> Vec<ObjectRef> {
    let has_starting_job = |cluster: &Meta| {
        let job = cluster
            .controller()
            .and_then(|owner| world.job(&cluster.namespace, &owner.name));
        job.is_some_and(|job| cluster.is_controlled_by(&job.metadata) && is_starting(&job))
    };
    let is_from_pool = |cluster: &Meta| Taken::of(cluster).is_some_and(|taken| taken.pool == pool.name);
    let mut taken = Vec::new();
    for cluster in world.clusters_in(&pool.namespace) {
        let cluster = &cluster.metadata;
        if !cluster.is_deleting() && has_starting_job(cluster) && is_from_pool(cluster) {
            taken.push(Kind::RAY_CLUSTER.named(&cluster.namespace, &cluster.name));
        }
    }
    taken
}

impl<'a> Observed<'a> {
    /// Returns what Ray has said in the present life of the cluster's head.
    pub(super) fn inspection(&self, member: &Member) -> Option<&'a Inspection> {
        self.inspections.get(&member.head_life()?)
    }
}

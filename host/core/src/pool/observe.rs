//! All that a decision about a RayClusterPool rests on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::policy::Mutation;
use rayprism_api::{ObjectRef, RayClusterPool, RayClusterPoolSpec, Violation};
use serde_json::json;

use super::{Inputs, Inspections, Member, Need, members, need, room};
use crate::admission::{authored_tags, check_pool};
use crate::names::content_hash;
use crate::policy::{Finding, Memo, Policies, Selection, deleted_refusers};
use crate::{Backoff, Config, Pacing, World};

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// The latest answers to an earlier decision's tasks.
    pub inspections: &'a Inspections,
}

/// What one decision tells the next. A restart loses it, so nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    pub inputs: Inputs,
    pub(super) room: room::Memory,
    pub(super) review: Memo,
    /// By UID, for the clusters that have been ready.
    pub(super) unready_since: BTreeMap<String, Timestamp>,
    /// Set from a cluster's failure until one becomes ready, with what went wrong.
    pub(super) failing: Option<(Backoff, String)>,
}

impl Memory {
    /// For a decision that has no API server to ask.
    pub(crate) fn offline() -> Self {
        Self {
            inputs: Inputs {
                is_offline: true,
                ..Inputs::default()
            },
            ..Self::default()
        }
    }

    /// What the pool's policies have found.
    pub fn findings(&self) -> &[Finding] {
        self.review.findings()
    }

    /// What they change in its clusters.
    pub fn mutations(&self) -> &[Mutation] {
        self.review.mutations()
    }
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) pool: &'a RayClusterPool,
    pub(super) memory: &'a Memory,
    pub(super) inspections: &'a Inspections,
    /// `None` if it cannot be read.
    pub(super) spec: Option<RayClusterPoolSpec>,
    pub(super) violations: Vec<Violation>,
    pub(super) members: Vec<Member>,
    /// Who waits for room.
    pub(super) needs: Vec<Need>,
    /// The clusters that were the pool's, and whose jobs are starting.
    pub(super) newly_taken: Vec<ObjectRef>,
    pub(super) policies: Selection,
    /// The policies that refused the pool as it stands, and have been deleted since.
    pub(super) deleted_refusers: Vec<String>,
}

pub fn observe<'a>(pool: &'a RayClusterPool, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let (
        &Sources {
            now,
            config,
            world,
            policies,
            inspections,
        },
        metadata,
    ) = (sources, &pool.metadata);
    let (violations, spec) = match pool.spec.parse("spec") {
        Ok(spec) => (check_pool(metadata, &spec, config), Some(spec)),
        Err(violation) => (vec![violation], None),
    };
    let deleted_refusers = deleted_refusers(&pool.status.policy_refusal, policies, || authored_hash(pool));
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
        newly_taken: room::newly_taken(metadata, world),
        policies: policies.select(metadata),
        deleted_refusers,
    }
}

/// A hash of what policies see of a pool, which is the same in every process. Scaling does not change it.
pub(super) fn authored_hash(pool: &RayClusterPool) -> String {
    content_hash(&json!([
        pool.spec.value()["rayClusterSpec"],
        authored_tags(&pool.metadata)
    ]))
}

//! A cluster under its supervisors. One that a job, a service or a pool owns is supervised through its owner.

use rayprism_api::supervision::Supervised;
use rayprism_api::{Json, StringMap};

use super::observe::{Observed, State};
use super::outcome::Outcome;
use crate::policy::{Reach, Workload};
use crate::supervision::{self, Standing};

/// Shows the cluster to its supervisors, and returns their outputs. `memory` becomes that for the next decision.
pub(super) fn supervise(seen: &Observed, out: &mut Outcome, memory: &mut supervision::Memory) -> StringMap {
    let cluster = seen.cluster;
    if !seen.stands_alone() || matches!(seen.state, State::Foreign | State::BeingTaken) {
        return StringMap::new();
    }
    let standing = Standing {
        now: seen.now,
        config: seen.config,
        world: seen.world,
        gate: &seen.gate,
        kind: Supervised::RayCluster,
        metadata: &cluster.metadata,
        spec: &cluster.spec,
        is_ready: cluster.status.is_ready(),
        is_suspended: seen.spec.suspend == Some(true),
        is_accepted: matches!(seen.state, State::Active(_)) && out.policies.hold.is_none(),
        cluster_name: &cluster.metadata.name,
        status: &|| Json::of(&cluster.status),
        cluster_spec: &|| cluster.spec.clone(),
        workload: &|| Workload {
            reach: Reach::NOTHING,
            ..Workload::of_cluster(cluster)
        },
    };
    standing.supervise(memory, &mut out.actions)
}

//! A cluster under its supervisors. One that a job, a service or a pool owns is supervised through its owner.

use rayprism_api::supervision::Supervised;
use rayprism_api::{Json, Kind, StringMap, keys};
use serde_json::json;

use super::observe::{Observed, State};
use super::outcome::Outcome;
use crate::decision::Effect;
use crate::policy::{Reach, Workload};
use crate::supervision::{self, Standing};

/// Shows the cluster to its supervisors, and returns their outputs. `memory` becomes that for the next decision.
pub(super) fn supervise(seen: &Observed, out: &mut Outcome, memory: &mut supervision::Memory) -> StringMap {
    let cluster = seen.cluster;
    if !seen.stands_alone() || matches!(seen.state, State::Foreign | State::BeingTaken) {
        *memory = supervision::Memory::default();
        drop_finalizer(seen, out);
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

/// A cluster that has gained an owner sends no more calls, and must not wait for one when it is deleted.
fn drop_finalizer(seen: &Observed, out: &mut Outcome) {
    let metadata = &seen.cluster.metadata;
    if let Some(finalizers) = metadata.finalizers_with(keys::CALLS_FINALIZER, false)
        && !out.actions.writes_objects()
    {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        // A write that has failed is tried again after its backoff.
        _ = out.actions.attempt(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch));
    }
}

//! Rendering a RayClusterPool.

use std::sync::Arc;

use rayprism_api::{Json, Meta, RayClusterPool};
use serde_json::json;

use super::rendering::{Refused, RenderedPool, Rendering};
use super::stand_in::{NOW, StandIn, stored};
use crate::config::Config;
use crate::lookups::LookUp;
use crate::policy::Policies;
use crate::pool::{Inspections, Memory, Sources, decide, observe};

/// Renders one of a pool's clusters, and the objects of that cluster.
pub fn pool(
    pool: &RayClusterPool,
    config: &Config,
    policies: &dyn Policies,
    look_up: LookUp,
) -> Result<(Rendering, RenderedPool), Refused> {
    let pool = Arc::new(RayClusterPool {
        metadata: stored(&pool.metadata),
        spec: with_a_replica(&pool.spec),
        ..pool.clone()
    });
    let mut stand_in = StandIn::new(config, policies, look_up);
    let sources = Sources {
        now: NOW,
        config,
        world: &stand_in,
        policies,
        inspections: &Inspections::default(),
    };
    let (decision, memory) = decide(&observe(&pool, &Memory::offline(), &sources));

    stand_in.pools.push(pool.clone());
    for effect in decision.kubernetes.effects {
        // The first write creates a cluster, and the others would be just like it.
        let is_write = effect.written().is_some();
        stand_in.perform(effect, &mut Meta::default())?;
        if is_write {
            break;
        }
    }
    let Some(cluster) = stand_in.cluster.clone() else {
        return Err(stand_in.last_warning());
    };
    let rendering = stand_in.finish(memory.mutations(), memory.policy_failures());
    Ok((rendering, RenderedPool { pool, cluster }))
}

/// Raises `replicas: 0` to 1, so that there is a cluster to show.
fn with_a_replica(spec: &Json) -> Json {
    let mut spec = spec.value();
    if spec["replicas"] == 0 {
        spec["replicas"] = json!(1);
    }
    Json::of(&spec)
}

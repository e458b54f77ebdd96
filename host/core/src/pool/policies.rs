//! A pool under its policies. They mutate the cluster that it creates, and a hold keeps it from creating any.

use rayprism_api::{Json, Kind, Meta, RayCluster, RayClusterPoolSpec, keys};

use super::observe::Observed;
use crate::actions::Actions;
use crate::policy::{Hold, LastReview, Reach, Workload};

/// Puts the pool's cluster through the policy gate, and returns it with the policies' mutations. A hold is the error,
/// and gets a warning unless the policies are only loading.
pub(super) fn check(
    seen: &Observed,
    spec: &RayClusterPoolSpec,
    last: &mut LastReview,
    actions: &mut Actions,
) -> Result<RayCluster, Hold> {
    let pool = &seen.pool.metadata;
    let authored = authored_cluster(pool, spec);
    let checked = seen.gate.check(last, actions, || Workload {
        reach: Reach::CLUSTER,
        ..Workload::of_owner(Kind::RAY_CLUSTER_POOL, pool, None).with_cluster(&authored)
    });
    if let Err(hold) = checked.permission {
        hold.warn(actions);
        return Err(hold);
    }
    let mutated = checked.review.and_then(|review| review.workload.cluster.clone());
    Ok(mutated.unwrap_or(authored))
}

/// Builds the cluster that policies are shown: the pool's `rayClusterSpec`, its labels, and its annotations other than
/// the host's. Each real cluster has another name, so this one's is a placeholder.
fn authored_cluster(pool: &Meta, spec: &RayClusterPoolSpec) -> RayCluster {
    let mut annotations = pool.annotations.clone();
    annotations.edit(|annotations| annotations.retain(|key, _| !key.starts_with(keys::HOST_PREFIX)));
    let metadata = Meta {
        name: format!("{}-xxxxx", pool.name),
        namespace: pool.namespace.clone(),
        labels: pool.labels.clone(),
        annotations,
        ..Meta::default()
    };
    RayCluster {
        metadata,
        spec: Json::of(&spec.ray_cluster_spec),
        ..RayCluster::default()
    }
}

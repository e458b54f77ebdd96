//! The worker groups that a cluster has once a job has taken it.
//!
//! They are simply the job's, unless Ray's autoscaler runs. The autoscaler has been running since the cluster started,
//! and remembers the pool's groups and how long their workers have been idle.

use jiff::Timestamp;
use rayprism_api::RayClusterSpec;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::pool::HeldWorkers;

use crate::names::string_map;
use crate::time::seconds_after;

/// How long Ray's autoscaler keeps an idle worker by default.
const IDLE_TIMEOUT_SECONDS: i32 = 60;

/// Returns the worker groups that a taken cluster is to have, and a record of each whose `minReplicas` is raised.
///
/// They are the job's groups, with two changes under the autoscaler. A group that only the pool has stays, with no
/// replicas. A group that keeps its warm workers has its minimum raised to cover them, for one idle timeout.
///
/// `wanted` is the job's spec and `pooled` is the cluster's. `kept` names the groups whose Pods stay.
pub(crate) fn groups_after_taking(
    wanted: &RayClusterSpec,
    pooled: &RayClusterSpec,
    kept: &[String],
    now: Timestamp,
) -> (Vec<WorkerGroupSpec>, Vec<HeldWorkers>) {
    let mut groups = wanted.worker_group_specs.clone();
    let mut held = Vec::new();
    if !wanted.is_autoscaling() {
        return (groups, held);
    }
    for pooled_group in &pooled.worker_group_specs {
        let name = &pooled_group.group_name;
        let Some(group) = groups.iter_mut().find(|group| group.group_name == *name) else {
            groups.push(placeholder_for(pooled_group, wanted));
            continue;
        };
        let warm_replicas = pooled_group.desired_replicas().min(group.desired_replicas());
        if kept.contains(name) && warm_replicas > group.min_replicas {
            // A warm worker has been idle since it started, so the autoscaler would remove it at once. A new one would
            // have its whole idle timeout, and so the warm ones are part of the group's minimum for that long.
            held.push(HeldWorkers {
                group: name.clone(),
                replicas: warm_replicas,
                min_replicas: group.min_replicas,
                until: seconds_after(now, idle_timeout_seconds(group, wanted)),
            });
            group.min_replicas = warm_replicas;
        }
    }
    (groups, held)
}

fn idle_timeout_seconds(group: &WorkerGroupSpec, cluster: &RayClusterSpec) -> i32 {
    let options = cluster.autoscaler_options.as_ref();
    let of_cluster = options.and_then(|options| options.idle_timeout_seconds);
    group
        .idle_timeout_seconds
        .or(of_cluster)
        .unwrap_or(IDLE_TIMEOUT_SECONDS)
}

/// Returns a group with no replicas, which keeps the name of a pool's group that the job does not have.
///
/// Autoscaler v2 of Ray 2.49 to 2.55 fails in every round once a group that has had a worker is missing.
fn placeholder_for(pooled_group: &WorkerGroupSpec, wanted: &RayClusterSpec) -> WorkerGroupSpec {
    // The template is one of the job's, because the job's policies may not admit the pool's.
    let template = match wanted.worker_group_specs.first() {
        Some(group) => &group.template,
        None => &wanted.head_group_spec.template,
    };
    WorkerGroupSpec {
        group_name: pooled_group.group_name.clone(),
        template: template.clone(),
        // The autoscaler refuses a group whose CPUs it cannot count.
        ray_start_params: string_map([("num-cpus", "0")]),
        num_of_hosts: pooled_group.num_of_hosts,
        replicas: 0,
        min_replicas: 0,
        max_replicas: 0,
        ..WorkerGroupSpec::default()
    }
}

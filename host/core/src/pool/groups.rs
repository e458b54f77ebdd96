//! The worker groups that a cluster has once a job has taken it.
//!
//! They are the job's, unless Ray's autoscaler runs. That has been running since the cluster started, and remembers.

use jiff::Timestamp;
use rayprism_api::RayClusterSpec;
use rayprism_api::cluster::WorkerGroupSpec;
use rayprism_api::pool::HeldWorkers;

use crate::decision::seconds_after;
use crate::names::string_map;

/// Ray's own default.
const IDLE_TIMEOUT_SECONDS: i32 = 60;

/// Returns the groups, and those of them whose `minReplicas` is raised for now. `kept` names the groups whose Pods stay.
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
    for old in &pooled.worker_group_specs {
        match groups.iter_mut().find(|group| group.group_name == old.group_name) {
            Some(group) if kept.contains(&group.group_name) => held.extend(hold_warm_workers(wanted, group, old, now)),
            Some(_) => {}
            None => groups.push(emptied(wanted, old)),
        }
    }
    (groups, held)
}

/// A warm worker has been idle since it started, so the autoscaler would remove it at once. A new one would have its
/// whole idle timeout, and so the warm ones are part of the group's minimum for that long.
fn hold_warm_workers(
    wanted: &RayClusterSpec,
    group: &mut WorkerGroupSpec,
    old: &WorkerGroupSpec,
    now: Timestamp,
) -> Option<HeldWorkers> {
    let warm = old.desired_replicas().min(group.desired_replicas());
    if warm <= group.min_replicas {
        return None;
    }
    let of_cluster = wanted
        .autoscaler_options
        .as_ref()
        .and_then(|options| options.idle_timeout_seconds);
    let timeout = group
        .idle_timeout_seconds
        .or(of_cluster)
        .unwrap_or(IDLE_TIMEOUT_SECONDS);
    Some(HeldWorkers {
        group: group.group_name.clone(),
        replicas: warm,
        min_replicas: std::mem::replace(&mut group.min_replicas, warm),
        until: seconds_after(now, timeout),
    })
}

/// Autoscaler v2 of Ray 2.49 to 2.55 fails in every round once a group that has had a worker is missing. So the name
/// stays, with no replicas. The template is one of the job's, because its policies may not admit the pool's.
fn emptied(wanted: &RayClusterSpec, old: &WorkerGroupSpec) -> WorkerGroupSpec {
    let of_worker = wanted.worker_group_specs.first().map(|group| &group.template);
    WorkerGroupSpec {
        group_name: old.group_name.clone(),
        template: of_worker.unwrap_or(&wanted.head_group_spec.template).clone(),
        // The autoscaler refuses a group whose CPUs it cannot count.
        ray_start_params: string_map([("num-cpus", "0")]),
        num_of_hosts: old.num_of_hosts,
        replicas: 0,
        min_replicas: 0,
        max_replicas: 0,
        ..WorkerGroupSpec::default()
    }
}

//! Whether a pool's cluster is the one that a job asks for.

use rayprism_api::cluster::{Canonical, WorkerGroupSpec};
use rayprism_api::{Meta, RayClusterSpec, keys};

use super::tags::keep_only_tags_that_act_at_creation;

/// The annotations of a cluster that change how Ray is started.
pub(super) const STARTING_FLAGS: [&str; 2] = [keys::FT_ENABLED, keys::OVERWRITE_COMMAND];

/// Returns the first field in which two clusters differ, by its path in a RayJob.
///
/// Of the clusters' own metadata, only `STARTING_FLAGS` count. The head's labels and annotations are left out if they
/// can be set on a running Pod. So are worker groups, since a job replaces those that it does not want.
pub(crate) fn first_difference(
    (metadata, spec): (&Meta, &RayClusterSpec),
    (other_metadata, other_spec): (&Meta, &RayClusterSpec),
) -> Option<String> {
    for key in STARTING_FLAGS {
        if metadata.flag(key) != other_metadata.flag(key) {
            return Some(format!("metadata.annotations.{key}"));
        }
    }
    without_workers(spec).first_difference(&without_workers(other_spec), "spec.rayClusterSpec")
}

/// Returns the names of the worker groups that both specs have, and whose Pods are the same in both.
pub(crate) fn kept_groups(spec: &RayClusterSpec, other: &RayClusterSpec) -> Vec<String> {
    let other_groups: Vec<_> = other.worker_group_specs.iter().map(without_scaling).collect();
    spec.worker_group_specs
        .iter()
        .filter(|group| other_groups.contains(&without_scaling(group)))
        .map(|group| group.group_name.clone())
        .collect()
}

/// Returns the head and the cluster-wide options, as far as they cannot be changed on a running cluster.
fn without_workers(spec: &RayClusterSpec) -> Canonical {
    let mut spec = spec.clone();
    spec.worker_group_specs.clear();
    keep_only_tags_that_act_at_creation(&mut spec.head_group_spec.template);
    Canonical::of(&spec)
}

/// Returns the part of a group that shapes each of its Pods, without the fields that say how many there are.
fn without_scaling(group: &WorkerGroupSpec) -> Canonical {
    let mut template = group.template.clone();
    keep_only_tags_that_act_at_creation(&mut template);
    Canonical::of(&WorkerGroupSpec {
        group_name: group.group_name.clone(),
        template,
        num_of_hosts: group.num_of_hosts,
        ray_start_params: group.ray_start_params.clone(),
        resources: group.resources.clone(),
        labels: group.labels.clone(),
        ..WorkerGroupSpec::default()
    })
}

//! The sizes of a service's cluster, which the service shares with the autoscaler, a queue and people.

use std::collections::BTreeMap;

use rayprism_api::RayClusterSpec;
use serde::{Deserialize, Serialize};

/// What a service last asked of the fields that others change too. Only an edit to these reaches the cluster, so what
/// the autoscaler, a queue or a person has set there stays. This is stored data: add only optional fields.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Sizes {
    suspend: bool,
    groups: BTreeMap<String, GroupSize>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct GroupSize {
    min: i32,
    max: i32,
    replicas: i32,
}

impl Sizes {
    pub fn of(spec: &RayClusterSpec) -> Self {
        let groups = spec.worker_group_specs.iter().map(|it| {
            (
                it.group_name.clone(),
                GroupSize {
                    min: it.min_replicas,
                    max: it.max_replicas,
                    replicas: it.replicas,
                },
            )
        });
        Self {
            suspend: spec.suspend == Some(true),
            groups: groups.collect(),
        }
    }

    /// Makes the edits in `live` that lead from these sizes to `wanted`.
    pub fn edit(&self, wanted: &Self, live: &mut RayClusterSpec) {
        // Suspending a cluster that runs is left to its queue.
        live.suspend = if self.suspend && !wanted.suspend {
            Some(false)
        } else {
            live.suspend
        };
        let is_autoscaling = live.is_autoscaling();
        for group in &mut live.worker_group_specs {
            let Some((old, new)) = self
                .groups
                .get(&group.group_name)
                .zip(wanted.groups.get(&group.group_name))
            else {
                continue;
            };
            // Together, since one alone could end up on the wrong side of the other.
            if (old.min, old.max) != (new.min, new.max) {
                (group.min_replicas, group.max_replicas) = (new.min, new.max);
            }
            if old.replicas != new.replicas && !is_autoscaling {
                group.replicas = new.replicas;
            }
        }
    }
}

//! The sizes of a service's cluster, which the service shares with the autoscaler, a queue and people.

use std::collections::BTreeMap;

use rayprism_api::{Meta, RayClusterSpec, keys};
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
        let mut groups = BTreeMap::new();
        for group in &spec.worker_group_specs {
            let size = GroupSize {
                min: group.min_replicas,
                max: group.max_replicas,
                replicas: group.replicas,
            };
            groups.insert(group.group_name.clone(), size);
        }
        Self {
            suspend: spec.suspend == Some(true),
            groups,
        }
    }

    /// Reads the sizes in a cluster's annotation.
    pub fn stored(cluster: &Meta) -> Option<Self> {
        serde_json::from_str(cluster.annotation(keys::SIZES)?).ok()
    }

    /// Applies to the cluster's spec, `live`, what has changed between `self`, the sizes that the service last asked
    /// for, and `wanted`. A change of `replicas` is left out under the autoscaler, and so is a group that either lacks.
    pub fn edit(&self, wanted: &Self, live: &mut RayClusterSpec) {
        // A cluster is only ever resumed here. Suspending one that runs is left to its queue.
        if self.suspend && !wanted.suspend {
            live.suspend = Some(false);
        }
        let is_autoscaling = live.is_autoscaling();
        for group in &mut live.worker_group_specs {
            let name = &group.group_name;
            let (Some(old), Some(new)) = (self.groups.get(name), wanted.groups.get(name)) else {
                continue;
            };
            // The bounds are set together, since one alone could end up on the wrong side of the other.
            if old.min != new.min || old.max != new.max {
                group.min_replicas = new.min;
                group.max_replicas = new.max;
            }
            if old.replicas != new.replicas && !is_autoscaling {
                group.replicas = new.replicas;
            }
        }
    }
}

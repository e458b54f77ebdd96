//! What a guest declares that it needs of the host.

use serde::{Deserialize, Serialize};

use crate::object::Kind;

/// The keys of a descriptor's extensions that modes and policies share.
#[apply(crate::sparse!)]
pub struct Needs {
    pub reads: Vec<Part>,
    pub looks_up: Vec<Kind>,
    /// The names of endpoints.
    pub calls: Vec<String>,
    /// A mode names these in its descriptor's `kinds` instead.
    pub creates: Vec<Kind>,
}

/// A part of the view that a guest gets only if it asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum_macros::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Status,
    Cluster,
    Pods,
    Log,
    Tasks,
    Cpu,
    Demands,
    Drivers,
    Applications,
}

impl Part {
    /// Returns whether Ray must be asked for this part.
    pub fn is_activity(self) -> bool {
        !matches!(self, Self::Status | Self::Cluster | Self::Pods)
    }
}

/// A kind of workload that can be supervised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum_macros::Display)]
pub enum Supervised {
    RayJob,
    RayCluster,
    RayService,
}

impl Supervised {
    pub fn kind(self) -> Kind {
        match self {
            Self::RayJob => Kind::RAY_JOB,
            Self::RayCluster => Kind::RAY_CLUSTER,
            Self::RayService => Kind::RAY_SERVICE,
        }
    }
}

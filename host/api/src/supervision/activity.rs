//! What Ray says is going on in a cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Millis;
use super::needs::Part;

/// Amounts of Ray's resources, such as `CPU` and `GPU`, by name.
pub type RayResources = BTreeMap<String, f64>;

/// A part is `None` if it was not asked for, or if Ray did not give it. One that is there has its zeros too, so that
/// no guest takes "nothing" for "unknown".
#[apply(crate::sparse!)]
#[serde(deny_unknown_fields)]
pub struct Activity {
    pub asked_at: Millis,
    /// Why a part that was asked for is missing.
    pub error: Option<String>,
    pub log: Option<LogActivity>,
    pub tasks: Option<TaskActivity>,
    pub cpu: Option<CpuActivity>,
    pub demands: Option<Demands>,
    pub drivers: Option<Drivers>,
    pub applications: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogActivity {
    pub bytes: u64,
    pub grew_at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskActivity {
    pub by_state: BTreeMap<String, u64>,
    pub changed_at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CpuActivity {
    pub used_cores: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Demands {
    pub unmet: Vec<Demand>,
    /// The total resources of each node.
    pub nodes: Vec<RayResources>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Demand {
    pub resources: RayResources,
    pub count: u64,
}

#[apply(crate::sparse!)]
#[serde(deny_unknown_fields)]
pub struct Drivers {
    #[serde_with(skip_apply)]
    pub running: u32,
    pub last_ended_at: Option<Millis>,
}

impl Activity {
    /// Returns the activity with only these parts, so that no guest is called for a change in another guest's.
    pub fn limited_to(&self, parts: &[Part]) -> Self {
        fn if_read<T: Clone>(parts: &[Part], part: Part, value: &Option<T>) -> Option<T> {
            if parts.contains(&part) { value.clone() } else { None }
        }
        Self {
            asked_at: self.asked_at,
            error: self.error.clone(),
            log: if_read(parts, Part::Log, &self.log),
            tasks: if_read(parts, Part::Tasks, &self.tasks),
            cpu: if_read(parts, Part::Cpu, &self.cpu),
            demands: if_read(parts, Part::Demands, &self.demands),
            drivers: if_read(parts, Part::Drivers, &self.drivers),
            applications: if_read(parts, Part::Applications, &self.applications),
        }
    }
}

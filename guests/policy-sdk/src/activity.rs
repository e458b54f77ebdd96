//! What Ray says is going on in a cluster.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Ray's activity. A part is `None` if the policy does not read it or Ray did not give it, which means "unknown".
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Activity {
    /// When Ray was asked.
    pub asked_at: i64,
    /// Why a part that was asked for is missing.
    pub error: Option<String>,
    /// The driver's log, for a job.
    pub log: Option<LogActivity>,
    /// The tasks. For a job, only its own count.
    pub tasks: Option<TaskActivity>,
    /// The cores in use.
    pub cpu: Option<CpuActivity>,
    /// What Ray has not placed, and the nodes that it has.
    pub demands: Option<Demands>,
    /// The drivers and submitted jobs.
    pub drivers: Option<Drivers>,
    /// The names of Serve's applications.
    pub applications: Option<Vec<String>>,
}

/// How a driver's log grows.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogActivity {
    /// Its size.
    pub bytes: u64,
    /// When it was last seen to grow.
    pub grew_at: i64,
}

/// How Ray's tasks advance.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskActivity {
    /// The number of tasks in each of Ray's states, such as `RUNNING`.
    pub by_state: BTreeMap<String, u64>,
    /// When those numbers were last seen to change.
    pub changed_at: i64,
}

/// How busy Ray's processes are.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CpuActivity {
    /// The cores that drivers, tasks and actors are using.
    pub used_cores: f64,
}

/// What waits for resources, and what there is to give.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Demands {
    /// What Ray has not placed.
    pub unmet: Vec<Demand>,
    /// The total resources of each node, by Ray's names such as `CPU` and `GPU`.
    pub nodes: Vec<BTreeMap<String, f64>>,
}

/// Requests of one shape that Ray has not placed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Demand {
    /// What each asks for.
    pub resources: BTreeMap<String, f64>,
    /// How many there are.
    pub count: u64,
}

/// Who uses the cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Drivers {
    /// The number of drivers and submitted jobs that have not ended.
    pub running: u32,
    /// When the last one ended.
    pub last_ended_at: Option<i64>,
}

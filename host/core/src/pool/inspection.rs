//! What a pool asks of the Ray in each of its clusters, and what it learns.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::template::Dashboard;

/// What the task that lists one cluster's jobs should be doing.
#[derive(Clone, Debug, PartialEq)]
pub struct InspectionTask {
    pub dashboard: Dashboard,
    /// The id of the warm-up job.
    pub job_id: String,
    /// Whether to submit that job if Ray lacks it.
    pub warms_up: bool,
}

/// What the list of a cluster's jobs has shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Inspection {
    /// Ray has not answered.
    Silent { since: Timestamp, cause: String },
    /// Ray has no job at all.
    Empty,
    /// The warm-up job has yet to end.
    WarmingUp,
    /// The warm-up job has failed, with this message from Ray.
    WarmUpFailed(String),
    /// The warm-up job has succeeded, and there is no other.
    Warm,
    /// Ray has another job, which has this id.
    Used(String),
}

/// The latest inspections. Each key names one life of a head, as the annotation `rayprism.dev/warmed-head` does.
pub type Inspections = BTreeMap<String, Inspection>;

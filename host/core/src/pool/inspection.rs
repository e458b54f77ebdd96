//! What a pool asks of the Ray in each of its clusters, and what it learns.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::Dashboard;

/// Desired state for the task that lists one cluster's jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct InspectionTask {
    pub dashboard: Dashboard,
    /// The id of the warm-up job.
    pub job_id: String,
    /// Whether to submit that job if Ray lacks it.
    pub warms_up: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Inspection {
    Silent {
        since: Timestamp,
        cause: String,
    },
    /// Ray has no job at all.
    Empty,
    WarmingUp,
    /// With Ray's message.
    WarmUpFailed(String),
    /// The warm-up job has succeeded, and there is no other.
    Warm,
    /// With the id of another job.
    Used(String),
}

/// By the life of a head, as the annotation `rayprism.dev/warmed-head` names it.
pub type Inspections = BTreeMap<String, Inspection>;

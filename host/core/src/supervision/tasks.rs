//! What supervision asks the operator to do beyond Kubernetes: to send calls, and to ask Ray for its activity.

use std::collections::BTreeSet;

use rayprism_api::supervision::{Activity, Call, Endpoint, Part};

use crate::template::Dashboard;

/// What should be going on for one workload, from the latest decision on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tasks {
    /// The calls to send now, once each. What comes of one goes to [`super::Memory::record_call`], and until then later
    /// decisions list it again.
    pub calls: Vec<CallTask>,
    pub activity: Option<ActivityTask>,
    /// Whether a guest reads the cluster's Pods, so that a change to a worker concerns the workload.
    pub reads_pods: bool,
}

/// One of a workload's calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    /// The guest's key in the supervision record.
    pub guest: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallTask {
    pub id: CallId,
    pub endpoint: Endpoint,
    pub idempotency_key: String,
    pub call: Call,
}

/// Asks Ray for these parts every so often, for the first time one interval from now.
#[derive(Clone, Debug, PartialEq)]
pub struct ActivityTask {
    pub dashboard: Dashboard,
    pub subject: ActivitySubject,
    pub parts: BTreeSet<Part>,
    pub every_seconds: u32,
}

/// Whose activity is meant. No answer counts for another subject than its own.
#[derive(Clone, Debug, PartialEq)]
pub struct ActivitySubject {
    /// This changes whenever Ray starts anew.
    pub head_life: String,
    /// The job's submission id. It is empty for a cluster, a service, and a job that has none.
    pub job_id: String,
}

/// The latest answer to an [`ActivityTask`].
#[derive(Clone, Debug, PartialEq)]
pub struct ActivityReport {
    pub subject: ActivitySubject,
    pub activity: Activity,
}

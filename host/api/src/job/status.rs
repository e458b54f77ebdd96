//! A RayJob's status. Other tools switch on the phases and reasons, so none may be added.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Deserializer, Serialize};
use strum_macros::Display;

use crate::cluster::RayClusterStatus;
use crate::condition::Conditions;
use crate::object::{Resource, StringMap};

pub type RayJob = Resource<RayJobStatus>;

/// Where a job stands.
#[apply(crate::schema!)]
pub struct RayJobStatus {
    /// The phase: Initializing, Waiting, Running, Complete, Failed, Retrying, Suspending, Suspended or
    /// ValidationFailed.
    #[serde(rename = "jobDeploymentStatus")]
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The job's status in Ray: PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED.
    #[serde(deserialize_with = "known_status")]
    #[schemars(with = "Option<String>")]
    pub job_status: Option<JobStatus>,
    /// Why the job failed, in one word for programs.
    pub reason: String,
    /// What the job waits for, or how it ended.
    pub message: String,
    /// The current attempt's submission id in Ray.
    pub job_id: String,
    /// The name of the current attempt's RayCluster.
    pub ray_cluster_name: String,
    /// A copy of the RayCluster's status.
    pub ray_cluster_status: RayClusterStatus,
    /// The dashboard's `host:port` inside Kubernetes.
    #[serde(rename = "dashboardURL")]
    pub dashboard_url: String,
    /// When the current attempt started.
    pub start_time: Option<Time>,
    /// When the job became Complete or Failed.
    pub end_time: Option<Time>,
    /// When the job started and ended, according to Ray.
    pub ray_job_info: RayJobInfo,
    /// When Ray stopped answering requests for the job's status. It is unset while Ray answers.
    pub job_status_check_failure_start_time: Option<Time>,
    /// How many attempts failed.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub failed: i32,
    /// 1 once the job has succeeded.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub succeeded: i32,
    /// What the job's mode and supervisors have published.
    pub outputs: StringMap,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// `Complete`, `Failed`, `Suspended`, `ModeHealthy`, `RayReachable` and `PoliciesMet`.
    pub conditions: Conditions,
}

#[apply(crate::schema!)]
pub struct RayJobInfo {
    /// When Ray received the job.
    pub start_time: Option<Time>,
    /// When the job ended in Ray.
    pub end_time: Option<Time>,
}

/// The values of `status.jobDeploymentStatus`: where the operator has got with a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
pub enum Phase {
    #[default]
    #[serde(rename = "")]
    #[strum(to_string = "")]
    New,
    Initializing,
    Waiting,
    Running,
    Complete,
    Failed,
    Retrying,
    Suspending,
    Suspended,
    ValidationFailed,
}

impl Phase {
    /// Whether an attempt is under way.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Initializing | Self::Waiting | Self::Running)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// The values of `status.jobStatus`: what Ray says of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum JobStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Stopped,
}

impl JobStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// Reads an unknown status as none, since Go clients write the empty string for "no status".
fn known_status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<JobStatus>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    Ok(JobStatus::deserialize(value).ok())
}

/// The values of `status.reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Reason {
    AppFailed,
    SubmissionFailed,
    DeadlineExceeded,
    PreRunningDeadlineExceeded,
    JobStatusCheckTimeoutExceeded,
    JobDeploymentStatusTransitionGracePeriodExceeded,
    ValidationFailed,
}

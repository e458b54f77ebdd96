//! Status conditions, and the names of those that we set.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// RayJob
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
pub const SUSPENDED: &str = "Suspended";
pub const MODE_HEALTHY: &str = "ModeHealthy";
pub const RAY_REACHABLE: &str = "RayReachable";
pub const POLICIES_MET: &str = "PoliciesMet";

// RayCluster
pub const HEAD_POD_READY: &str = "HeadPodReady";
pub const HEAD_POD_LOST: &str = "HeadPodLost";
pub const CANNOT_START: &str = "PodCannotStart";
pub const PROVISIONED: &str = "RayClusterProvisioned";
pub const REPLICA_FAILURE: &str = "ReplicaFailure";
pub const CLUSTER_SUSPENDING: &str = "RayClusterSuspending";
pub const CLUSTER_SUSPENDED: &str = "RayClusterSuspended";

// RayService, which has `Ready` and `Suspended` too
pub const APPLICATIONS_HEALTHY: &str = "ApplicationsHealthy";
pub const UPGRADE_IN_PROGRESS: &str = "UpgradeInProgress";
pub const ROLLBACK_IN_PROGRESS: &str = "RollbackInProgress";
pub const SUSPENDING: &str = "Suspending";

/// The reasons of `ApplicationsHealthy`. Metrics and alerts have them too.
pub mod health_reason {
    pub const RUNNING: &str = "ApplicationsRunning";
    pub const DOWN: &str = "ApplicationDown";
    pub const TAKEN_BACK: &str = "ConfigTakenBack";
    pub const REJECTED: &str = "ConfigRejected";
    pub const DEPLOYING: &str = "Deploying";
    pub const UNREACHABLE: &str = "ServeUnreachable";
}

// SubmissionMode and RayPolicy
pub const READY: &str = "Ready";
pub const SERVING: &str = "Serving";
pub const CANARY_STOPPED: &str = "CanaryStopped";
pub const HEALTHY: &str = "Healthy";
/// The reason of `Ready` and `Serving` on a disabled mode.
pub const DISABLED: &str = "Disabled";

/// The pattern of a name with an optional domain before it, as in a label's key.
pub(crate) const QUALIFIED_NAME: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";

/// One aspect of a resource's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name, such as `Ready`.
    #[schemars(length(max = 316), regex(pattern = QUALIFIED_NAME))]
    pub r#type: String,
    /// Whether the condition holds.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    /// The cause of the status, in one word for programs.
    #[schemars(
        length(min = 1, max = 1024),
        regex(pattern = r"^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$")
    )]
    pub reason: String,
    /// The cause of the status, for people.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Time,
    /// The `metadata.generation` that the operator saw when it wrote this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == "True")
    }

    /// Sets a condition to `True` or `False`.
    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let status = if holds { "True" } else { "False" };
        self.set_status(name, status, reason, message, now);
    }

    /// Sets a condition to any status. Its transition time moves only when the status changes.
    pub fn set_status(&mut self, name: &str, status: &str, reason: &str, message: &str, now: Timestamp) {
        let last_transition_time = match self.get(name) {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => whole_seconds(now),
        };
        let condition = Condition {
            r#type: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time,
            observed_generation: None,
        };
        match self.0.iter_mut().find(|old| old.r#type == name) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.r#type != name);
    }
}

/// Drops the fraction of a second, as the API server does, so that the time compares equal once read back.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

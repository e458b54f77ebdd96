//! A RayCluster's status. The doc comments of fields are the CRD's descriptions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::condition::Conditions;
use crate::object::{Resource, StringMap};

pub type RayCluster = Resource<RayClusterStatus>;

// The values of `status.state`.
pub const READY: &str = "ready";
pub const SUSPENDED: &str = "suspended";
/// This replaces `ready` while a cluster is in a pool, so that nothing runs on it before its Pods are its job's.
pub const POOLED: &str = "pooled";

/// What the operator last saw of a cluster.
#[apply(crate::schema!)]
pub struct RayClusterStatus {
    /// `ready` once all Pods have been ready at the same time, even if some fail later; `suspended`; or, for a ready
    /// cluster that is still in a pool, `pooled`.
    pub state: String,
    /// What keeps the cluster from starting, if anything does.
    pub reason: String,
    /// When each state was last entered.
    pub state_transition_times: BTreeMap<String, Time>,
    /// The head's readiness, provisioning, suspension, and failures to create or delete Pods.
    pub conditions: Conditions,
    /// The head Pod and its Service.
    pub head: HeadInfo,
    /// The head Service's ports, by name.
    pub endpoints: StringMap,
    /// The number of worker Pods that are ready.
    pub ready_worker_replicas: i32,
    /// The number of worker Pods that are running.
    pub available_worker_replicas: i32,
    /// The number of worker Pods that the spec asks for.
    pub desired_worker_replicas: i32,
    /// The fewest worker Pods that the spec allows.
    pub min_worker_replicas: i32,
    /// The most worker Pods that the spec allows.
    pub max_worker_replicas: i32,
    /// The CPUs that all Pods together ask for.
    #[serde(rename = "desiredCPU")]
    pub desired_cpu: Option<Quantity>,
    /// The memory that all Pods together ask for.
    pub desired_memory: Option<Quantity>,
    /// The GPUs that all Pods together ask for.
    #[serde(rename = "desiredGPU")]
    pub desired_gpu: Option<Quantity>,
    /// The TPUs that all Pods together ask for.
    #[serde(rename = "desiredTPU")]
    pub desired_tpu: Option<Quantity>,
    /// What the cluster's supervisors have published.
    pub outputs: StringMap,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// When this status was written.
    #[schemars(extend("nullable" = true))]
    pub last_update_time: Option<Time>,
}

#[apply(crate::schema!)]
pub struct HeadInfo {
    /// The head Pod's name.
    pub pod_name: String,
    /// The head Pod's address.
    #[serde(rename = "podIP")]
    pub pod_ip: String,
    /// The head Service's name.
    pub service_name: String,
    /// The head Service's address, or the Pod's if the Service is headless.
    #[serde(rename = "serviceIP")]
    pub service_ip: String,
}

impl RayClusterStatus {
    pub fn is_ready(&self) -> bool {
        self.state == READY
    }
}

//! The RayService resource. The doc comments of the spec's and the status's fields are the CRD's descriptions.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{RayClusterSpec, RayClusterStatus};
use crate::condition::Conditions;
use crate::object::{Resource, StringMap};

pub type RayService = Resource<RayServiceStatus>;

/// Ray Serve applications, and the cluster to run them on.
#[apply(crate::schema!)]
pub struct RayServiceSpec {
    /// The spec of the cluster that runs the applications. Most changes to it start an upgrade.
    #[serde_with(skip_apply)]
    pub ray_cluster_config: RayClusterSpec,
    /// Serve's config, as a YAML mapping. If only its applications change, it is deployed on the running cluster.
    pub serve_config_v2: String,
    /// How a change to the cluster is rolled out.
    pub upgrade_strategy: Option<ServiceUpgradeStrategy>,
    /// How many seconds an old cluster is kept at least after an upgrade. The default is 60.
    #[schemars(range(min = 0))]
    pub ray_cluster_deletion_delay_seconds: Option<i32>,
    /// A template for the Service that requests go to.
    pub serve_service: Option<Box<Service>>,
    /// If true, requests go only to workers, and not to the head.
    pub exclude_head_pod_from_serve_svc: bool,
    /// If true, the clusters and the Services are deleted. Set it to false to start again with a new cluster.
    pub suspend: bool,
    /// The controller that manages this resource. The operator acts only if this is unset or `ray.io/kuberay-operator`.
    pub managed_by: Option<String>,
    /// Has no effect. It is accepted so that manifests written for KubeRay apply.
    pub service_unhealthy_second_threshold: Option<i32>,
    /// Has no effect. It is accepted so that manifests written for KubeRay apply.
    pub deployment_unhealthy_second_threshold: Option<i32>,
}

#[apply(crate::schema!)]
pub struct ServiceUpgradeStrategy {
    /// `NewCluster`, the default; `NewClusterWithIncrementalUpgrade`; or `None`, which keeps the running cluster.
    pub r#type: Option<String>,
    /// The pace of an incremental upgrade.
    pub cluster_upgrade_options: Option<IncrementalOptions>,
}

/// The known values of `upgradeStrategy.type`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceUpgradeType {
    NewCluster,
    Incremental,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IncrementalOptions {
    /// By how many percent the capacities of the old and the new cluster may together exceed 100%.
    #[serde(default = "hundred")]
    pub max_surge_percent: i32,
    /// The percentage of requests that moves to the new cluster in one step.
    pub step_size_percent: i32,
    /// The number of seconds between steps.
    pub interval_seconds: i32,
    /// The class of the Gateway that requests go to.
    pub gateway_class_name: String,
}

fn hundred() -> i32 {
    100
}

/// Which cluster serves requests, which is to replace it, and the state of their applications.
#[apply(crate::schema!)]
pub struct RayServiceStatus {
    /// `Ready`, `ApplicationsHealthy`, `UpgradeInProgress`, `RollbackInProgress`, `Suspending` and `Suspended`.
    pub conditions: Conditions,
    /// `Running` while the service is `Ready`.
    pub service_status: String,
    /// The cluster that serves requests.
    pub active_service_status: ClusterServeStatus,
    /// The cluster that is starting, and will replace the active one. It has the same fields.
    pub pending_service_status: ClusterServeStatus,
    /// The number of Pods that requests go to.
    pub num_serve_endpoints: i32,
    /// What the service's supervisors have published.
    pub outputs: StringMap,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// When this status was written.
    pub last_update_time: Option<Time>,
}

#[apply(crate::schema!)]
pub struct ClusterServeStatus {
    /// The RayCluster's name.
    pub ray_cluster_name: String,
    /// A copy of the RayCluster's status, from when the service's status was last written.
    pub ray_cluster_status: RayClusterStatus,
    /// Serve's applications, by name. Of very many, only some are listed, and first those that do not run.
    pub application_statuses: BTreeMap<String, ApplicationStatus>,
    /// With incremental upgrades: the percentage of each deployment's replicas that runs on this cluster.
    pub target_capacity: Option<i32>,
    /// With incremental upgrades: the percentage of requests that go to this cluster.
    pub traffic_routed_percent: Option<i32>,
    /// When `trafficRoutedPercent` last changed.
    pub last_traffic_migrated_time: Option<Time>,
}

#[apply(crate::schema!)]
pub struct ApplicationStatus {
    /// The application's status in Serve, such as `RUNNING` or `DEPLOY_FAILED`.
    pub status: String,
    /// Serve's explanation of the status.
    pub message: String,
    /// The application's deployments, by name.
    pub serve_deployment_statuses: BTreeMap<String, DeploymentStatus>,
}

#[apply(crate::schema!)]
pub struct DeploymentStatus {
    /// The deployment's status in Serve, such as `HEALTHY`.
    pub status: String,
    /// Serve's explanation of the status.
    pub message: String,
}

impl ApplicationStatus {
    pub fn is_running(&self) -> bool {
        self.status == "RUNNING"
    }

    pub fn has_failed_to_deploy(&self) -> bool {
        self.status == "DEPLOY_FAILED"
    }

    /// Returns whether Serve has given up on deploying the application, or finds it unhealthy.
    pub fn is_failing(&self) -> bool {
        self.has_failed_to_deploy() || self.status == "UNHEALTHY"
    }
}

impl RayServiceSpec {
    /// Returns `upgradeStrategy.type`, or `None` if it is unset or unknown.
    pub fn upgrade_type(&self) -> Option<ServiceUpgradeType> {
        match self.upgrade_strategy.as_ref()?.r#type.as_deref()? {
            "NewCluster" => Some(ServiceUpgradeType::NewCluster),
            "NewClusterWithIncrementalUpgrade" => Some(ServiceUpgradeType::Incremental),
            "None" => Some(ServiceUpgradeType::None),
            _ => None,
        }
    }

    pub fn incremental_options(&self) -> Option<&IncrementalOptions> {
        self.upgrade_strategy.as_ref()?.cluster_upgrade_options.as_ref()
    }
}

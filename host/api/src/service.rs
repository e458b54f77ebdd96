//! The RayService resource. The doc comments of the spec's and the status's fields are the CRD's descriptions.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{RayClusterSpec, RayClusterStatus};
use crate::condition::Conditions;
use crate::json::Json;
use crate::object::{Meta, Resource};
use crate::text::non_empty;
use crate::validate::Violation;
use crate::{keys, yaml};

/// A cluster keeps its config in an annotation, and all of its annotations together may have 256 KiB.
const MAX_CONFIG_BYTES: usize = 200 << 10;
const MAX_CONFIG_NODES: usize = 50_000;

pub type RayService = Resource<RayServiceStatus>;

/// Ray Serve applications, and the cluster to run them on.
#[apply(crate::schema!)]
pub struct RayServiceSpec {
    /// The cluster. Most changes to it start an upgrade.
    #[serde_with(skip_apply)]
    pub ray_cluster_config: RayClusterSpec,
    /// Serve's config, as a YAML mapping. A change to it alone is deployed on the running cluster.
    pub serve_config_v2: String,
    /// How a change to the cluster is rolled out.
    pub upgrade_strategy: Option<ServiceUpgradeStrategy>,
    /// How long a cluster outlives its use, so that its requests can end. The default is 60.
    #[schemars(range(min = 0))]
    pub ray_cluster_deletion_delay_seconds: Option<i32>,
    /// A Service to use as the base of the one that requests go to.
    pub serve_service: Option<Box<Service>>,
    /// Sends requests only to workers.
    pub exclude_head_pod_from_serve_svc: bool,
    /// Deletes the clusters and Services. Clearing it starts afresh.
    pub suspend: bool,
    /// Who reconciles this resource. The operator leaves it alone unless this is unset or `ray.io/kuberay-operator`.
    pub managed_by: Option<String>,
    /// Has no effect.
    pub service_unhealthy_second_threshold: Option<i32>,
    /// Has no effect.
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
    /// How far the two clusters' capacities may together exceed 100%.
    #[serde(default = "hundred")]
    pub max_surge_percent: i32,
    /// How much of the traffic moves in one step.
    pub step_size_percent: i32,
    /// The time between steps.
    pub interval_seconds: i32,
    /// The class of the Gateway that requests go to.
    pub gateway_class_name: String,
}

fn hundred() -> i32 {
    100
}

/// Which cluster serves, which is to follow it, and how their applications are.
#[apply(crate::schema!)]
pub struct RayServiceStatus {
    /// `Ready`, `UpgradeInProgress`, `RollbackInProgress`, `Suspending` and `Suspended`.
    pub conditions: Conditions,
    /// `Running` while the service is `Ready`.
    pub service_status: String,
    /// The cluster that serves.
    pub active_service_status: ClusterServeStatus,
    /// The cluster that is to take its place.
    pub pending_service_status: ClusterServeStatus,
    /// The Pods that requests go to.
    pub num_serve_endpoints: i32,
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// When this status was written.
    pub last_update_time: Option<Time>,
}

#[apply(crate::schema!)]
pub struct ClusterServeStatus {
    /// The RayCluster's name.
    pub ray_cluster_name: String,
    /// A copy of its status, as of the last write of this one.
    pub ray_cluster_status: RayClusterStatus,
    /// Serve's applications, by name.
    pub application_statuses: BTreeMap<String, ApplicationStatus>,
    /// With incremental upgrades: the percentage of its replicas that Serve runs.
    pub target_capacity: Option<i32>,
    /// With incremental upgrades: its share of the requests.
    pub traffic_routed_percent: Option<i32>,
    /// When that share last changed.
    pub last_traffic_migrated_time: Option<Time>,
}

#[apply(crate::schema!)]
pub struct ApplicationStatus {
    /// Serve's word for it, such as `RUNNING` or `DEPLOY_FAILED`.
    pub status: String,
    /// Serve's explanation.
    pub message: String,
    /// The application's deployments, by name.
    pub serve_deployment_statuses: BTreeMap<String, DeploymentStatus>,
}

#[apply(crate::schema!)]
pub struct DeploymentStatus {
    /// Serve's word for it, such as `HEALTHY`.
    pub status: String,
    /// Serve's explanation.
    pub message: String,
}

impl ApplicationStatus {
    pub fn is_running(&self) -> bool {
        self.status == "RUNNING"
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

    /// Builds the body for Ray's `PUT /api/serve/applications/`, unless the config is empty. Ray checks what is in it.
    pub fn serve_config(&self) -> Result<Option<Json>, Violation> {
        let invalid = |message: &str| Violation::new("spec.serveConfigV2", message);
        let documents = yaml::documents_within(&self.serve_config_v2, MAX_CONFIG_NODES);
        let documents = documents.map_err(|error| invalid(&error.to_string()))?;
        let config = match documents.as_slice() {
            [] => return Ok(None),
            [config] if config.is_object() => Json::of(config),
            _ => return Err(invalid("must be one YAML mapping, with a list of `applications`")),
        };
        let bytes = config.text().len();
        if bytes > MAX_CONFIG_BYTES {
            let message = format!("has {bytes} bytes as JSON, and may have {MAX_CONFIG_BYTES}");
            return Err(invalid(&message));
        }
        Ok(Some(config))
    }
}

/// Whether Serve runs a proxy on each worker under this config.
pub fn workers_have_proxies(serve_config: &Json) -> bool {
    let config = serve_config.value();
    !matches!(config["proxy_location"].as_str(), Some("HeadOnly" | "Disabled"))
}

/// Returns how long the service may take to become ready for the first time, if its annotation sets a limit.
pub fn initializing_timeout(service: &Meta) -> Result<Option<SignedDuration>, Violation> {
    let Some(text) = non_empty(service.annotation(keys::INITIALIZING_TIMEOUT)) else {
        return Ok(None);
    };
    let timeout = match text.parse() {
        Ok(seconds) => Ok(SignedDuration::from_secs(seconds)),
        Err(_) => text.parse(),
    };
    match timeout {
        Ok(timeout) if timeout.is_positive() => Ok(Some(timeout)),
        _ => Err(Violation::new(
            format!("metadata.annotations.{}", keys::INITIALIZING_TIMEOUT),
            "must be a positive duration, such as 10m, or a number of seconds",
        )),
    }
}

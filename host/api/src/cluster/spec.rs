//! A RayCluster's spec. The doc comments of fields are the CRD's descriptions.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodTemplateSpec, Service};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::options::*;
use crate::keys;
use crate::object::{Meta, StringMap};

/// A Ray cluster: one head, and groups of workers.
#[apply(crate::schema!)]
pub struct RayClusterSpec {
    /// The head Pod and its Service.
    #[serde_with(skip_apply)]
    pub head_group_spec: HeadGroupSpec,
    /// The groups of worker Pods.
    pub worker_group_specs: Vec<WorkerGroupSpec>,
    /// The version of Ray in the images. It selects the probes, and the default for authentication.
    pub ray_version: String,
    /// Removes every Pod, and keeps the rest.
    pub suspend: Option<bool>,
    /// Who reconciles this resource. The operator leaves it alone unless this is unset or `ray.io/kuberay-operator`.
    pub managed_by: Option<String>,
    /// Runs Ray's autoscaler beside the head.
    pub enable_in_tree_autoscaling: Option<bool>,
    /// Settings for Ray's autoscaler and its container.
    pub autoscaler_options: Option<AutoscalerOptions>,
    /// Annotations for the head Service.
    pub head_service_annotations: StringMap,
    /// How clients authenticate to Ray.
    pub auth_options: Option<AuthOptions>,
    /// Keeps the head's state outside its Pod.
    pub gcs_fault_tolerance_options: Option<GcsFaultToleranceOptions>,
    /// What a change of the spec does to running Pods.
    pub upgrade_strategy: Option<UpgradeStrategy>,
    /// Not supported: a cluster that sets it is refused.
    pub network_policy: Option<NetworkPolicyOptions>,
    /// Not supported: a cluster that sets it is refused.
    pub tls_options: Option<TlsOptions>,
    /// Not supported: a cluster that sets it is refused.
    pub history_server_options: Option<HistoryServerOptions>,
}

#[apply(crate::schema!)]
pub struct HeadGroupSpec {
    /// The Pod. Ray runs in its first container.
    #[serde_with(skip_apply)]
    pub template: PodTemplateSpec,
    /// Flags for `ray start`, without their dashes.
    pub ray_start_params: StringMap,
    /// Ray resources of this node, by name.
    pub resources: StringMap,
    /// Labels for both the Ray node and its Pod.
    pub labels: StringMap,
    /// The head Service's type. Unless it is NodePort or LoadBalancer, the Service is headless.
    pub service_type: String,
    /// A Service to use as the base of the head Service.
    pub head_service: Option<Box<Service>>,
    /// Publishes the dashboard through an Ingress, or a Route on OpenShift.
    pub enable_ingress: Option<bool>,
    /// Settings for the dashboard's Ingress.
    pub ingress_options: Option<IngressOptions>,
}

#[serde_with::apply(
    Option => #[serde(default, skip_serializing_if = "crate::is_default")],
    StringMap => #[serde(default, skip_serializing_if = "crate::is_default")],
)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["groupName", "maxReplicas", "minReplicas", "template"]))]
pub struct WorkerGroupSpec {
    /// The group's name, unique in the cluster.
    pub group_name: String,
    /// The Pod. Ray runs in its first container.
    pub template: PodTemplateSpec,
    /// How many replicas to run, kept within the two bounds.
    #[serde(default)]
    pub replicas: i32,
    /// The fewest replicas.
    #[serde(default)]
    pub min_replicas: i32,
    /// The most replicas.
    #[serde(default = "unbounded")]
    pub max_replicas: i32,
    /// Pods in each replica. They are created and removed together.
    #[serde(default = "one")]
    pub num_of_hosts: i32,
    /// The autoscaler (v2) grows groups of higher priority first.
    #[serde(default)]
    pub priority: i32,
    /// How long the autoscaler (v2) keeps an idle worker of this group.
    pub idle_timeout_seconds: Option<i32>,
    /// Flags for `ray start`, without their dashes.
    pub ray_start_params: StringMap,
    /// Ray resources of each node, by name.
    pub resources: StringMap,
    /// Labels for both the Ray nodes and their Pods.
    pub labels: StringMap,
    /// Which workers to remove.
    pub scale_strategy: Option<ScaleStrategy>,
    /// Removes every Pod of this group.
    pub suspend: Option<bool>,
}

fn unbounded() -> i32 {
    i32::MAX
}

fn one() -> i32 {
    1
}

#[apply(crate::schema!)]
pub struct ScaleStrategy {
    /// Names of this group's Pods to delete.
    pub workers_to_delete: Vec<String>,
}

/// Ray's `major.minor`.
pub type RayVersion = (u32, u32);

pub fn first_container(template: &PodTemplateSpec) -> Option<&Container> {
    template.spec.as_ref()?.containers.first()
}

/// Whether `spec.managedBy` leaves a resource to this operator.
pub fn is_ours(managed_by: Option<&str>) -> bool {
    managed_by.is_none_or(|manager| manager == keys::OUR_MANAGER)
}

impl RayClusterSpec {
    pub fn version(&self) -> Option<RayVersion> {
        let mut parts = self.ray_version.trim().trim_start_matches('v').split('.');
        let major = parts.next()?.parse().ok()?;
        let minor = parts
            .next()?
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()?;
        Some((major, minor))
    }

    pub fn is_at_least(&self, version: RayVersion) -> bool {
        self.version() >= Some(version)
    }

    pub fn is_autoscaling(&self) -> bool {
        self.enable_in_tree_autoscaling == Some(true)
    }

    pub fn is_fault_tolerant(&self, cluster: &Meta) -> bool {
        self.gcs_fault_tolerance_options.is_some() || cluster.flag(keys::FT_ENABLED)
    }

    /// Whether the prefix of its keys in Redis is the user's choice, and not the cluster's UID.
    pub fn has_fixed_storage_namespace(&self, cluster: &Meta) -> bool {
        self.gcs_fault_tolerance_options
            .as_ref()
            .is_some_and(|it| !it.external_storage_namespace.is_empty())
            || cluster
                .annotation(keys::STORAGE_NAMESPACE)
                .is_some_and(|name| !name.is_empty())
            || self.head_env("RAY_external_storage_namespace").is_some()
    }

    pub fn autoscaler_version(&self) -> Option<AutoscalerVersion> {
        self.autoscaler_options.as_ref()?.version
    }

    pub fn head_container(&self) -> Option<&Container> {
        first_container(&self.head_group_spec.template)
    }

    pub fn head_env(&self, name: &str) -> Option<&EnvVar> {
        self.head_container()?
            .env
            .as_ref()?
            .iter()
            .rfind(|variable| variable.name == name)
    }

    /// Whether the operator sets up token auth. From 2.61 on Ray does not start without a decision about auth,
    /// so a cluster that has made none gets a token.
    pub fn uses_token_auth(&self) -> bool {
        match self.auth_options.as_ref().and_then(|auth| auth.mode) {
            Some(mode) => mode == AuthMode::Token,
            None => self.is_at_least((2, 61)) && !self.head_may_set_auth(),
        }
    }

    /// Whether the head's own environment may hold auth settings.
    pub fn head_may_set_auth(&self) -> bool {
        self.head_container().is_some_and(|head| {
            head.env
                .iter()
                .flatten()
                .any(|variable| variable.name.starts_with("RAY_AUTH_"))
                || head.env_from.as_ref().is_some_and(|sources| !sources.is_empty())
        })
    }

    pub fn active_groups(&self) -> impl Iterator<Item = &WorkerGroupSpec> {
        self.worker_group_specs.iter().filter(|group| !group.is_suspended())
    }

    pub fn desired_workers(&self) -> u64 {
        self.count_workers(WorkerGroupSpec::desired_replicas)
    }

    pub fn min_workers(&self) -> u64 {
        self.count_workers(|group| group.min_replicas)
    }

    /// Worker Pods over all active groups, if each had that many replicas.
    pub fn count_workers(&self, replicas: impl Fn(&WorkerGroupSpec) -> i32) -> u64 {
        self.active_groups()
            .map(|group| group.pods(replicas(group)))
            .fold(0, u64::saturating_add)
    }
}

impl WorkerGroupSpec {
    pub fn is_suspended(&self) -> bool {
        self.suspend == Some(true)
    }

    pub fn desired_replicas(&self) -> i32 {
        if self.is_suspended() {
            0
        } else {
            self.replicas.min(self.max_replicas).max(self.min_replicas)
        }
    }

    /// Go clients that leave `numOfHosts` out send 0, and mean 1.
    pub fn hosts(&self) -> u32 {
        self.num_of_hosts.max(1).unsigned_abs()
    }

    pub fn pods(&self, replicas: i32) -> u64 {
        u64::from(replicas.max(0).unsigned_abs()) * u64::from(self.hosts())
    }
}

//! A RayCluster's spec. The doc comments of fields are the CRD's descriptions.

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, PodTemplateSpec, Service};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::options::*;
use crate::keys;
use crate::object::{Meta, StringMap};
use crate::text::non_empty;

/// A Ray cluster: one head, and groups of workers.
#[apply(crate::schema!)]
pub struct RayClusterSpec {
    /// The head Pod and its Service.
    #[serde_with(skip_apply)]
    pub head_group_spec: HeadGroupSpec,
    /// The groups of worker Pods.
    pub worker_group_specs: Vec<WorkerGroupSpec>,
    /// The version of Ray in the images, such as `2.55.0`. The operator chooses the probes and the default for
    /// authentication by it.
    pub ray_version: String,
    /// If true, the cluster's Pods are deleted. Its Services and other objects stay. Set it to false to start the
    /// cluster again.
    pub suspend: Option<bool>,
    /// The controller that manages this resource. The operator acts only if this is unset or `ray.io/kuberay-operator`.
    pub managed_by: Option<String>,
    /// If true, Ray's autoscaler runs in the head Pod, and scales each worker group between its `minReplicas` and
    /// `maxReplicas`.
    pub enable_in_tree_autoscaling: Option<bool>,
    /// Settings for Ray's autoscaler and its container.
    pub autoscaler_options: Option<AutoscalerOptions>,
    /// Annotations for the head Service.
    pub head_service_annotations: StringMap,
    /// How clients authenticate to Ray.
    pub auth_options: Option<AuthOptions>,
    /// Keeps the head's state in Redis, so that the cluster survives the loss of its head.
    pub gcs_fault_tolerance_options: Option<GcsFaultToleranceOptions>,
    /// Whether running Pods are replaced when the spec changes.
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
    /// The template of the Pod. Ray runs in its first container.
    #[serde_with(skip_apply)]
    pub template: PodTemplateSpec,
    /// Flags for `ray start`, without their leading dashes, such as `num-cpus: "0"`.
    pub ray_start_params: StringMap,
    /// The resources that the head offers to Ray's tasks, by name, such as `CPU: "4"`. CPUs, memory and GPUs default to
    /// those of its container.
    pub resources: StringMap,
    /// Labels for both the Ray node and its Pod.
    pub labels: StringMap,
    /// The head Service's type. Unless it is NodePort or LoadBalancer, the Service is headless.
    pub service_type: String,
    /// A template for the head Service. The operator sets its selector, and adds the ports that it lacks.
    pub head_service: Option<Box<Service>>,
    /// If true, the dashboard is published through an Ingress, or on OpenShift through a Route.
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
    /// The template of the Pod. Ray runs in its first container.
    pub template: PodTemplateSpec,
    /// How many replicas to run. A number outside `minReplicas` and `maxReplicas` counts as the nearer of the two.
    #[serde(default)]
    pub replicas: i32,
    /// The fewest replicas that the group may have.
    #[serde(default)]
    pub min_replicas: i32,
    /// The most replicas that the group may have.
    #[serde(default = "unbounded")]
    pub max_replicas: i32,
    /// The number of Pods in each replica, as for a TPU slice. They are created and removed together.
    #[serde(default = "one")]
    pub num_of_hosts: i32,
    /// The autoscaler (v2) grows groups of higher priority first.
    #[serde(default)]
    pub priority: i32,
    /// How many seconds the autoscaler (v2) keeps an idle worker of this group.
    pub idle_timeout_seconds: Option<i32>,
    /// Flags for `ray start`, without their leading dashes, such as `num-cpus: "0"`.
    pub ray_start_params: StringMap,
    /// The resources that each worker offers to Ray's tasks, by name, such as `CPU: "4"`. CPUs, memory and GPUs default
    /// to those of its container.
    pub resources: StringMap,
    /// Labels for both the Ray nodes and their Pods.
    pub labels: StringMap,
    /// Which workers to remove when the group shrinks. The autoscaler sets this.
    pub scale_strategy: Option<ScaleStrategy>,
    /// If true, this group's Pods are deleted. It cannot be used with autoscaling.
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

/// Returns the template's first container, in which Ray runs.
pub fn first_container(template: &PodTemplateSpec) -> Option<&Container> {
    template.spec.as_ref()?.containers.first()
}

/// Whether `spec.managedBy` leaves a resource to this operator.
pub fn is_ours(managed_by: Option<&str>) -> bool {
    managed_by.is_none_or(|manager| manager == keys::OUR_MANAGER)
}

impl RayClusterSpec {
    /// Reads `rayVersion`, which may have a `v` before it and anything after it, as in `v2.9rc1`.
    pub fn version(&self) -> Option<RayVersion> {
        let text = self.ray_version.trim().trim_start_matches('v');
        let (major, rest) = text.split_once('.')?;
        let minor = rest.split(|character: char| !character.is_ascii_digit()).next()?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    }

    /// Whether `rayVersion` is `version` or later. It is false if `rayVersion` is unset or does not parse.
    pub fn is_at_least(&self, version: RayVersion) -> bool {
        self.version().is_some_and(|known| known >= version)
    }

    pub fn is_autoscaling(&self) -> bool {
        self.enable_in_tree_autoscaling == Some(true)
    }

    pub fn autoscaler_version(&self) -> Option<AutoscalerVersion> {
        self.autoscaler_options.as_ref()?.version
    }

    /// Whether the head keeps its state in Redis, by this spec or by an annotation of the cluster.
    pub fn is_fault_tolerant(&self, cluster: &Meta) -> bool {
        self.gcs_fault_tolerance_options.is_some() || cluster.flag(keys::FT_ENABLED)
    }

    /// Returns the prefix of the cluster's keys in Redis, if this spec or an annotation of the cluster chooses one.
    pub fn chosen_storage_namespace<'a>(&'a self, cluster: &'a Meta) -> Option<&'a str> {
        if let Some(options) = &self.gcs_fault_tolerance_options
            && !options.external_storage_namespace.is_empty()
        {
            return Some(&options.external_storage_namespace);
        }
        non_empty(cluster.annotation(keys::STORAGE_NAMESPACE))
    }

    /// Whether the prefix of the cluster's keys in Redis is the user's choice, and not the cluster's UID.
    pub fn has_fixed_storage_namespace(&self, cluster: &Meta) -> bool {
        self.chosen_storage_namespace(cluster).is_some() || self.head_env("RAY_external_storage_namespace").is_some()
    }

    /// Returns the head's container in which Ray runs.
    pub fn head_container(&self) -> Option<&Container> {
        first_container(&self.head_group_spec.template)
    }

    /// Returns the `env` that the spec gives the head's Ray container.
    pub fn head_variables(&self) -> &[EnvVar] {
        let variables = self.head_container().and_then(|head| head.env.as_deref());
        variables.unwrap_or_default()
    }

    /// Returns the `envFrom` that the spec gives the head's Ray container.
    pub fn head_env_from(&self) -> &[EnvFromSource] {
        let sources = self.head_container().and_then(|head| head.env_from.as_deref());
        sources.unwrap_or_default()
    }

    /// Returns one of the head's variables. If a name comes twice, the last counts, as in Kubernetes.
    pub fn head_env(&self, name: &str) -> Option<&EnvVar> {
        self.head_variables().iter().rfind(|variable| variable.name == name)
    }

    /// Returns the head Service's name, if the spec chooses one.
    pub fn head_service_name(&self) -> Option<&str> {
        let service = self.head_group_spec.head_service.as_ref()?;
        non_empty(service.metadata.name.as_deref())
    }

    /// Whether the spec alone has the operator set up token auth. `authOptions.mode` decides, if it is set.
    ///
    /// From 2.61 on, Ray does not start without a decision about auth. So such a cluster gets a token if it has no
    /// mode, unless its head's own environment may hold the decision.
    pub fn uses_token_auth(&self) -> bool {
        match self.auth_options.as_ref().and_then(|auth| auth.mode) {
            Some(mode) => mode == AuthMode::Token,
            None => self.is_at_least((2, 61)) && !self.head_may_set_auth(),
        }
    }

    /// Whether Ray takes Kubernetes' own tokens, in place of one from a Secret.
    pub fn uses_k8s_tokens(&self) -> bool {
        matches!(&self.auth_options, Some(auth) if auth.enable_k8s_token_auth == Some(true))
    }

    /// Returns the name of the Secret in which the user provides the token, if the spec names one.
    pub fn token_secret_name(&self) -> Option<&str> {
        non_empty(self.auth_options.as_ref()?.secret_name.as_deref())
    }

    /// Whether the head's own environment may hold auth settings. Only the kubelet knows what an `envFrom` holds.
    pub fn head_may_set_auth(&self) -> bool {
        let is_about_auth = |variable: &EnvVar| variable.name.starts_with("RAY_AUTH_");
        self.head_variables().iter().any(is_about_auth) || !self.head_env_from().is_empty()
    }

    /// Returns the worker groups that are not suspended.
    pub fn active_groups(&self) -> impl Iterator<Item = &WorkerGroupSpec> {
        self.worker_group_specs.iter().filter(|group| !group.is_suspended())
    }

    /// Counts the worker Pods that the spec asks for.
    pub fn desired_workers(&self) -> u64 {
        self.count_workers(WorkerGroupSpec::desired_replicas)
    }

    /// Counts the fewest worker Pods that the spec allows.
    pub fn min_workers(&self) -> u64 {
        self.count_workers(|group| group.min_replicas)
    }

    /// Counts the worker Pods of all groups that are not suspended. `replicas` gives each group's number of replicas.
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

    /// Returns `replicas` within its two bounds, or 0 if the group is suspended.
    pub fn desired_replicas(&self) -> i32 {
        if self.is_suspended() {
            return 0;
        }
        // `clamp` would panic on an invalid spec whose bounds are the wrong way round.
        self.replicas.min(self.max_replicas).max(self.min_replicas)
    }

    /// Returns the number of Pods in one replica. Go clients that leave `numOfHosts` out send 0, and mean 1.
    pub fn hosts(&self) -> u32 {
        self.num_of_hosts.max(1).unsigned_abs()
    }

    /// Returns the number of Pods in `replicas` replicas of this group. A negative number counts as 0.
    pub fn pods(&self, replicas: i32) -> u64 {
        let replicas = u64::try_from(replicas).unwrap_or(0);
        replicas * u64::from(self.hosts())
    }
}

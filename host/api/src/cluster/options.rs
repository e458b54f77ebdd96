//! The optional features of a RayCluster.

use k8s_openapi::api::core::v1::{
    EnvFromSource, EnvVar, EnvVarSource, ResourceRequirements, SecurityContext, VolumeMount,
};
use k8s_openapi::api::networking::v1::{IngressTLS, NetworkPolicyEgressRule, NetworkPolicyIngressRule};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[apply(crate::schema!)]
pub struct AutoscalerOptions {
    /// Which of Ray's two autoscalers runs. If it is unset, Ray chooses.
    pub version: Option<AutoscalerVersion>,
    /// How many seconds the autoscaler keeps an idle worker.
    pub idle_timeout_seconds: Option<i32>,
    /// `Conservative` limits the number of workers that start at once.
    #[schemars(extend("enum" = ["Default", "Aggressive", "Conservative"]))]
    pub upscaling_mode: Option<String>,
    /// The autoscaler's image. The default is the head's.
    pub image: Option<String>,
    /// The pull policy of the autoscaler's image. The default is `IfNotPresent`.
    pub image_pull_policy: Option<String>,
    /// Replaces the command of the autoscaler's container.
    pub command: Vec<String>,
    /// Replaces the arguments of the autoscaler's container.
    pub args: Vec<String>,
    /// The autoscaler's requests and limits. The default is 500m of CPU and 512Mi of memory.
    pub resources: Option<ResourceRequirements>,
    /// The autoscaler's security context. By default it has the restrictions of the head's, and none of its privileges.
    pub security_context: Option<SecurityContext>,
    /// More environment variables for the autoscaler.
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps from which the autoscaler gets environment variables.
    pub env_from: Vec<EnvFromSource>,
    /// Volumes of the head Pod to mount in the autoscaler's container.
    pub volume_mounts: Vec<VolumeMount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoscalerVersion {
    V1,
    V2,
}

#[apply(crate::schema!)]
pub struct AuthOptions {
    /// With `token`, every request to Ray needs the cluster's token. That is the default for a new cluster with Ray
    /// 2.52 or later.
    pub mode: Option<AuthMode>,
    /// The name of a Secret that holds the token under the key `auth_token`. If it is unset, the operator generates a
    /// token.
    pub secret_name: Option<String>,
    /// If true, Ray accepts Kubernetes service account tokens in place of the cluster's own token.
    pub enable_k8s_token_auth: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    Disabled,
    Token,
}

#[apply(crate::schema!)]
pub struct GcsFaultToleranceOptions {
    /// Where the state is kept. Only `redis`, the default, is supported.
    pub backend: Option<GcsBackend>,
    /// Redis's address, as `host:port` or a URL.
    pub redis_address: String,
    /// The user name for Redis.
    pub redis_username: Option<RedisCredential>,
    /// The password for Redis.
    pub redis_password: Option<RedisCredential>,
    /// The prefix of this cluster's keys in Redis. The default is the cluster's UID.
    pub external_storage_namespace: String,
    /// Not supported: the volume of the `rocksdb` backend.
    pub storage: Option<GcsStorage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GcsBackend {
    Redis,
    Rocksdb,
}

#[apply(crate::schema!)]
pub struct RedisCredential {
    /// The value, in plain text.
    pub value: Option<String>,
    /// Where to read the value, such as a key of a Secret.
    pub value_from: Option<EnvVarSource>,
}

#[apply(crate::schema!)]
pub struct UpgradeStrategy {
    /// `Recreate` replaces every Pod when the spec changes, but not when it is only scaled. With `None`, the default, a
    /// change affects only new Pods.
    pub r#type: Option<UpgradeType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeType {
    Recreate,
    None,
}

#[apply(crate::schema!)]
pub struct IngressOptions {
    /// The host name to serve.
    pub host: Option<String>,
    /// The path to serve. The default is `/`.
    pub path: Option<String>,
    /// How `path` is matched. The default is `Prefix`.
    #[schemars(extend("enum" = ["Exact", "Prefix", "ImplementationSpecific"]))]
    pub path_type: Option<String>,
    /// The Ingress's certificates.
    pub tls: Vec<IngressTLS>,
}

// The types below exist so that the API server keeps these fields, and validation can refuse them by name.

#[apply(crate::schema!)]
pub struct GcsStorage {
    access_modes: Vec<String>,
    claim_name: String,
    #[schemars(extend("enum" = ["DeleteWithCluster", "Retain"]))]
    deletion_policy: Option<String>,
    size: Option<Quantity>,
    storage_class_name: Option<String>,
    sub_path: String,
}

#[apply(crate::schema!)]
pub struct NetworkPolicyOptions {
    #[schemars(extend("default" = "DenyAll", "enum" = ["DenyAll", "DenyAllIngress", "DenyAllEgress"]))]
    mode: Option<String>,
    head: Option<NetworkRules>,
    worker: Option<NetworkRules>,
    worker_groups: Vec<GroupNetworkRules>,
}

#[apply(crate::schema!)]
struct NetworkRules {
    ingress_rules: Vec<NetworkPolicyIngressRule>,
    egress_rules: Vec<NetworkPolicyEgressRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GroupNetworkRules {
    group_name: String,
    #[serde(flatten)]
    rules: NetworkRules,
}

#[apply(crate::schema!)]
pub struct TlsOptions {
    enabled: Option<bool>,
}

#[apply(crate::schema!)]
pub struct HistoryServerOptions {
    collector_options: Option<CollectorOptions>,
}

#[apply(crate::schema!)]
struct CollectorOptions {
    env: Vec<EnvVar>,
    image: Option<String>,
    image_pull_policy: Option<String>,
    resources: Option<ResourceRequirements>,
}

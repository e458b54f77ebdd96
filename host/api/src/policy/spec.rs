//! A RayPolicy's spec and status. The doc comments of fields are the CRD's descriptions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::Conditions;
use crate::mode::{LimitsSpec, Source};
use crate::object::Resource;

pub type RayPolicy = Resource<RayPolicyStatus>;

/// A rule for every Ray workload, as a WebAssembly component.
#[apply(crate::schema!)]
pub struct RayPolicySpec {
    /// Where the component comes from.
    #[serde_with(skip_apply)]
    pub source: Source,
    /// Settings that the guest receives with every call.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Map<String, Value>,
    /// Bounds on each call.
    pub limits: LimitsSpec,
    /// Enforce mutates and refuses. Warn gives an event and a warning from kubectl. Audit shows only in status and metrics.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub action: Action,
    /// The namespaces whose workloads it covers. The default is all.
    pub namespace_selector: Option<LabelSelector>,
    /// The labels of the workloads that it covers. Their authors choose those, and so can opt out.
    pub object_selector: Option<LabelSelector>,
    /// Policies mutate from the lowest order to the highest, and then by name.
    pub order: i32,
    /// While the guest is broken, Fail makes new work wait, and Ignore lets it start.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub failure_policy: FailurePolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema, strum_macros::Display)]
pub enum Action {
    #[default]
    Enforce,
    Warn,
    Audit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

/// What a policy serves now, and which workloads break it.
#[apply(crate::schema!)]
pub struct RayPolicyStatus {
    /// `Ready`: the spec as it stands has loaded. `Serving`: some revision is in force. `Healthy`: its calls succeed.
    pub conditions: Conditions,
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// The revision that is in force, derived from its component and its config.
    pub revision: String,
    /// The name that its guest reports.
    pub guest: String,
    /// The version that its guest reports.
    pub version: String,
    /// The component's digest.
    pub digest: String,
    /// How many unfinished workloads break it, those that it has refused included.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub violations: i32,
    /// The first 20 of them. `rayprism policy audit` lists all.
    pub violators: Vec<Violator>,
}

#[apply(crate::schema!)]
pub struct Violator {
    /// RayJob, RayCluster, RayService or RayClusterPool.
    pub kind: String,
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// The field of its first violation.
    pub field: String,
    /// What is wrong with that field.
    pub message: String,
}

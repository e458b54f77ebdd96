//! A RayPolicy's spec and status. The doc comments of fields are the CRD's descriptions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::Conditions;
use crate::mode::{LimitsSpec, Source};
use crate::object::{Kind, Resource};
use crate::supervision::{Endpoint, Grants, ReadableKind};

pub type RayPolicy = Resource<RayPolicyStatus>;

/// A rule that can change, deny or supervise any Ray workload. Its code is a WebAssembly component, called the guest.
#[apply(crate::schema!)]
pub struct RayPolicySpec {
    /// Where the component comes from.
    #[serde_with(skip_apply)]
    pub source: Source,
    /// Settings that the guest receives with every call.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Map<String, Value>,
    /// Limits on the guest's size, memory and time.
    pub limits: LimitsSpec,
    /// The kinds of objects that the guest may create. The default is none.
    pub allowed_kinds: Vec<Kind>,
    /// The kinds of objects that the guest may look up. The operator needs the rights to list and watch them.
    pub readable_kinds: Vec<ReadableKind>,
    /// The servers that the guest may have the operator call.
    pub endpoints: Vec<Endpoint>,
    /// `Enforce` changes and denies workloads. `Warn` only gives an event and a warning from kubectl. `Audit` only
    /// counts violations in the policy's status and in metrics.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub action: Action,
    /// The namespaces whose workloads the policy applies to. The default is all.
    pub namespace_selector: Option<LabelSelector>,
    /// The labels of the workloads that the policy applies to. A workload's author chooses its labels, and so can opt
    /// out.
    pub object_selector: Option<LabelSelector>,
    /// Policies change a workload one after another, from the lowest order to the highest, and then by name.
    pub order: i32,
    /// What happens while the guest is broken: with `Fail` new workloads wait, and with `Ignore` they start.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub failure_policy: FailurePolicy,
}

impl RayPolicySpec {
    pub fn grants(&self) -> Grants<'_> {
        Grants {
            readable_kinds: &self.readable_kinds,
            endpoints: &self.endpoints,
            allowed_kinds: &self.allowed_kinds,
        }
    }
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

/// The revision that is in force, and the workloads that violate the policy.
#[apply(crate::schema!)]
pub struct RayPolicyStatus {
    /// `Ready`: the current spec has loaded. `Serving`: some revision is in force. `Healthy`: calls to the guest
    /// succeed.
    pub conditions: Conditions,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// The revision that is in force, derived from its component and its config.
    pub revision: String,
    /// The name that the guest reports.
    pub guest: String,
    /// The version that the guest reports.
    pub version: String,
    /// The component's digest.
    pub digest: String,
    /// How many unfinished workloads violate the policy, including those that it has denied.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub violations: i32,
    /// The first 20 workloads that violate the policy. `rayprism policy audit` lists all of them.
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
    /// The field of the workload's first violation.
    pub field: String,
    /// What is wrong with the field.
    pub message: String,
}

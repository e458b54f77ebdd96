//! The SubmissionMode resource, which binds a value of `spec.submissionMode` to a guest.
//!
//! The doc comments of the spec's and the status's fields are the CRD's descriptions.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::Conditions;
use crate::object::{Kind, Resource, StringMap};

pub type SubmissionMode = Resource<SubmissionModeStatus>;

/// A way to submit and follow Ray jobs, as a WebAssembly component.
#[apply(crate::schema!)]
pub struct SubmissionModeSpec {
    /// The value of a RayJob's `spec.submissionMode` that this serves. A built-in mode's name replaces that mode.
    #[serde_with(skip_apply)]
    #[schemars(length(max = 63), regex(pattern = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))]
    pub mode: String,
    /// Where the component comes from. Only a disabled mode may go without.
    pub source: Option<Source>,
    /// Settings that the guest receives with every call. A change makes a new revision.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Map<String, Value>,
    /// Bounds on each call.
    pub limits: LimitsSpec,
    /// The kinds that its plans may hold. The default is Job, ConfigMap and Service.
    pub allowed_kinds: Option<Vec<Kind>>,
    /// How long the guest may hold up the teardown of an attempt.
    #[schemars(range(min = 0, max = 3600))]
    pub grace_period_seconds: i32,
    /// The namespaces whose jobs it serves. The default is all.
    pub namespace_selector: Option<LabelSelector>,
    /// Of several that serve one mode in one namespace, the highest wins; then the first by name.
    pub priority: i32,
    /// Forbids new attempts in this mode, in those namespaces.
    pub disabled: bool,
    /// A second version, for some of the jobs. It stops itself if its guest faults, or its attempts fail clearly more often.
    pub canary: Option<Canary>,
}

/// Exactly one of the fields.
#[apply(crate::schema!)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Source {
    /// The name of a guest that is built into the operator.
    pub builtin: Option<String>,
    /// A ConfigMap that holds the component, plain or gzipped.
    pub config_map: Option<ConfigMapSource>,
    /// A path in the operator's Pod.
    pub file: Option<String>,
    /// An artifact in an OCI registry.
    pub oci: Option<OciSource>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapSource {
    /// The ConfigMap's name, in the operator's namespace.
    pub name: String,
    /// The key in its `binaryData`. The default is `mode.wasm`, or for a policy `policy.wasm`.
    pub key: Option<String>,
}

#[apply(crate::schema!)]
pub struct OciSource {
    /// Such as `registry.example.com/modes/staged:1.0`. A tag is resolved whenever the spec changes.
    #[serde_with(skip_apply)]
    pub reference: String,
    /// The digest that the component must have, as `inspect` prints it.
    #[schemars(regex(pattern = r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// A Secret of type `kubernetes.io/dockerconfigjson`, in the operator's namespace.
    pub pull_secret: Option<String>,
    /// Reaches the registry over plain HTTP.
    pub insecure: bool,
}

#[apply(crate::schema!)]
pub struct LimitsSpec {
    /// The guest's memory. The default is 64Mi.
    pub memory: Option<Quantity>,
    /// Roughly the instructions of one call. The default is 1000000000.
    #[schemars(range(min = 1))]
    pub fuel: Option<i64>,
    /// The time of one call. The default is 2000.
    #[schemars(range(min = 1, max = 60_000))]
    pub timeout_milliseconds: Option<i32>,
    /// The size of one answer, such as a plan. The default is 4Mi.
    pub plan_size: Option<Quantity>,
    /// The objects in one plan, or the violations from a policy that are kept. The default is 64.
    #[schemars(range(min = 0))]
    pub plan_objects: Option<i32>,
    /// The size of the component. The default is 64Mi.
    pub module_size: Option<Quantity>,
    /// The time to compile the component. The default is 120.
    #[schemars(range(min = 1, max = 3600))]
    pub compile_seconds: Option<i32>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Canary {
    /// Where the second component comes from.
    pub source: Source,
    /// Its settings. The default is the mode's.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Option<Map<String, Value>>,
    /// The share of jobs that get it, chosen by their UID.
    #[schemars(range(min = 0, max = 100))]
    pub percent: Option<i32>,
    /// Jobs with these labels get it. With `percent` too, that share of them does.
    pub selector: Option<LabelSelector>,
}

/// What a mode serves now, and what it keeps for running jobs.
#[apply(crate::schema!)]
pub struct SubmissionModeStatus {
    /// `Ready`: the spec as it stands has loaded. `Serving`: some revision takes new jobs. `CanaryStopped`: the canary takes none.
    pub conditions: Conditions,
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// The revision that new attempts get.
    pub revision: String,
    /// The version that its guest reports.
    pub version: String,
    /// The revision that the canary's share gets.
    pub canary_revision: String,
    /// A hash of the canary that has stopped itself. Any other takes jobs again.
    pub stopped_canary: String,
    /// The revision that served before `revision`. It is kept for `rayprism mode rollback`.
    pub previous_revision: String,
    /// Unfinished jobs, over all revisions.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub jobs: i32,
    /// Every revision that serves, or that an unfinished job is pinned to.
    pub revisions: Vec<RevisionStatus>,
}

#[apply(crate::schema!)]
pub struct RevisionStatus {
    /// The revision's name, derived from its component and its config.
    pub name: String,
    /// The name that its guest reports.
    pub guest: String,
    /// The version that its guest reports.
    pub version: String,
    /// The component's digest.
    pub digest: String,
    /// Unfinished jobs that are pinned to it.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub jobs: i32,
}

/// Whether `labels` satisfy `selector`.
pub fn selects(selector: &LabelSelector, labels: &StringMap) -> bool {
    let mut required_labels = selector.match_labels.iter().flatten();
    let mut expressions = selector.match_expressions.iter().flatten();
    required_labels.all(|(key, value)| labels.get(key) == Some(value))
        && expressions.all(|expression| satisfies(expression, labels))
}

fn satisfies(expression: &LabelSelectorRequirement, labels: &StringMap) -> bool {
    let value = labels.get(&expression.key);
    let is_listed = expression.values.iter().flatten().any(|listed| Some(listed) == value);
    match expression.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        _ => false,
    }
}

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
use crate::supervision::{Endpoint, ReadableKind};

pub type SubmissionMode = Resource<SubmissionModeStatus>;

/// A way to submit and follow Ray jobs. Its code is a WebAssembly component, called the guest.
#[apply(crate::schema!)]
pub struct SubmissionModeSpec {
    /// The name by which RayJobs choose this mode in `spec.submissionMode`. The name of a built-in mode replaces that
    /// mode.
    #[serde_with(skip_apply)]
    #[schemars(length(max = 63), regex(pattern = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"))]
    pub mode: String,
    /// Where the component comes from. It is required, unless the mode is disabled.
    pub source: Option<Source>,
    /// Settings that the guest receives with every call. A revision is a component with its settings, so a change makes
    /// a new one.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Map<String, Value>,
    /// Limits on the guest's size, memory and time.
    pub limits: LimitsSpec,
    /// The kinds of objects that the guest may create. The default is Job, ConfigMap and Service.
    pub allowed_kinds: Option<Vec<Kind>>,
    /// The kinds of objects that the guest may look up. The operator needs the rights to list and watch them.
    pub readable_kinds: Vec<ReadableKind>,
    /// The servers that the guest may have the operator call.
    pub endpoints: Vec<Endpoint>,
    /// How many seconds the guest may keep an attempt's cluster after the attempt has ended, for a last step of its
    /// own. The default is what the guest asks for, if anything.
    #[schemars(range(min = 0, max = 3600))]
    pub grace_period_seconds: i32,
    /// The namespaces whose jobs may use this mode. The default is all.
    pub namespace_selector: Option<LabelSelector>,
    /// If several SubmissionModes have the same `mode` in a namespace, the highest priority wins, and then the first
    /// name.
    pub priority: i32,
    /// If true, no new attempt starts in this mode in the selected namespaces.
    pub disabled: bool,
    /// A second version to try on some of the jobs. It is stopped if its guest faults, or if its attempts fail clearly
    /// more often than the others.
    pub canary: Option<Canary>,
}

/// Where a component comes from. Set exactly one of the fields.
#[apply(crate::schema!)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Source {
    /// The name of a guest that is built into the operator.
    pub builtin: Option<String>,
    /// A ConfigMap that holds the component, plain or gzipped.
    pub config_map: Option<ConfigMapSource>,
    /// The path of the component in the operator's Pod.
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
    /// The artifact's name, such as `registry.example.com/modes/staged:1.0`. A tag is resolved whenever the spec
    /// changes.
    #[serde_with(skip_apply)]
    pub reference: String,
    /// The digest that the component must have, as `rayprism mode inspect` or `rayprism policy inspect` prints it.
    #[schemars(regex(pattern = r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// A Secret of type `kubernetes.io/dockerconfigjson`, in the operator's namespace.
    pub pull_secret: Option<String>,
    /// If true, the registry is reached over plain HTTP.
    pub insecure: bool,
}

#[apply(crate::schema!)]
pub struct LimitsSpec {
    /// The most memory that the guest may use. The default is 64Mi.
    pub memory: Option<Quantity>,
    /// Roughly how many instructions one call may run. The default is 1000000000.
    #[schemars(range(min = 1))]
    pub fuel: Option<i64>,
    /// How many milliseconds one call may take. The default is 2000.
    #[schemars(range(min = 1, max = 60_000))]
    pub timeout_milliseconds: Option<i32>,
    /// The largest answer that one call may give. The default is 4Mi.
    pub plan_size: Option<Quantity>,
    /// For a mode, the most objects that one plan may have. For a policy, the most objects in one answer, and the
    /// most violations that are kept. The default is 64.
    #[schemars(range(min = 0))]
    pub plan_objects: Option<i32>,
    /// The largest size that the component may have. The default is 64Mi.
    pub module_size: Option<Quantity>,
    /// How many seconds compiling the component may take. The default is 120.
    #[schemars(range(min = 1, max = 3600))]
    pub compile_seconds: Option<i32>,
}

#[serde_with::apply(Option => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Canary {
    /// Where the second component comes from.
    pub source: Source,
    /// The canary's settings. The default is the mode's `config`.
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub config: Option<Map<String, Value>>,
    /// The percentage of jobs that get the canary. They are chosen by their UID.
    #[schemars(range(min = 0, max = 100))]
    pub percent: Option<i32>,
    /// Jobs with these labels get the canary. If `percent` is set too, only that share of them does.
    pub selector: Option<LabelSelector>,
}

/// The revision that new jobs get, and the revisions that running jobs still use.
#[apply(crate::schema!)]
pub struct SubmissionModeStatus {
    /// `Ready`: the current spec has loaded. `Serving`: some revision takes new jobs. `CanaryStopped`: the canary takes
    /// none.
    pub conditions: Conditions,
    /// The `metadata.generation` that the operator saw when it wrote this.
    pub observed_generation: i64,
    /// The revision that new attempts get.
    pub revision: String,
    /// The version that the guest reports.
    pub version: String,
    /// The canary's revision.
    pub canary_revision: String,
    /// A hash of the canary that was stopped. Change `spec.canary` to give it jobs again.
    pub stopped_canary: String,
    /// The revision that served before `revision`. It is kept for `rayprism mode rollback`.
    pub previous_revision: String,
    /// The number of unfinished jobs, over all revisions.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub jobs: i32,
    /// Every revision that takes new jobs, or that an unfinished job still uses.
    pub revisions: Vec<RevisionStatus>,
}

#[apply(crate::schema!)]
pub struct RevisionStatus {
    /// The revision's name, derived from its component and its config.
    pub name: String,
    /// The name that the guest reports.
    pub guest: String,
    /// The version that the guest reports.
    pub version: String,
    /// The component's digest.
    pub digest: String,
    /// The number of unfinished jobs that use this revision.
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

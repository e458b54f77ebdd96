//! What has been added since WIT 1.0.0. It travels in the `extensions` fields, and its types are `non_exhaustive`, so
//! they can grow without breaking a mode's source.

use serde_json::{Map, Value, json};

use crate::descriptor::Descriptor;
use crate::json::items;
use crate::snapshot::Snapshot;

/// What may submit the job, besides the host.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Submitter {
    /// The batch Jobs of the plan.
    Job,
    /// A container that the plan adds to a head that runs once.
    Sidecar,
}

impl Submitter {
    /// Returns the name by which the host knows it.
    fn name(self) -> &'static str {
        match self {
            Self::Job => "Job",
            Self::Sidecar => "Sidecar",
        }
    }
}

/// The part of a plan that only newer hosts know.
///
/// A host refuses a plan that asks for something that it does not know. So name each extension in
/// [`Descriptor::requires`], or ask [`Snapshot::host_has`] first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PlanExtensions {
    /// `headRunsOnce`: in the cluster that the plan creates, a head that may have started is not replaced.
    pub head_runs_once: bool,
}

impl PlanExtensions {
    /// Leaves out what has its default, which every host honours.
    pub(crate) fn to_json(&self) -> String {
        let mut extensions = Map::new();
        if self.head_runs_once {
            extensions.insert("headRunsOnce".to_owned(), json!(true));
        }
        Value::Object(extensions).to_string()
    }
}

impl Descriptor {
    /// Says what submits the job: nothing, if the host or the user does.
    ///
    /// The host stops a submitter before it concludes that Ray will never have the job. A mode that does not say is
    /// taken to use both kinds.
    pub fn submits_by(self, submitters: &[Submitter]) -> Self {
        let names = submitters.iter().map(|submitter| submitter.name()).collect();
        self.with_extension("submitters", names)
    }

    /// Names a capability that the mode needs, such as `headRunsOnce`.
    ///
    /// A host that lacks the capability does not load the mode, and says why.
    pub fn requires(self, capability: &str) -> Self {
        let earlier = self.parsed_extensions().remove("requires").unwrap_or_default();
        let mut required = items(&earlier).to_vec();
        required.push(json!(capability));
        self.with_extension("requires", Value::Array(required))
    }

    fn parsed_extensions(&self) -> Map<String, Value> {
        serde_json::from_str(&self.extensions).unwrap_or_default()
    }

    fn with_extension(mut self, key: &str, value: Value) -> Self {
        let mut extensions = self.parsed_extensions();
        extensions.insert(key.to_owned(), value);
        self.extensions = Value::Object(extensions).to_string();
        self
    }
}

impl Snapshot {
    /// Whether the host has a capability, for a mode that can do without it.
    pub fn host_has(&self, capability: &str) -> bool {
        let capabilities = self.extensions.at("/capabilities");
        items(&capabilities).iter().any(|offered| offered == capability)
    }
}

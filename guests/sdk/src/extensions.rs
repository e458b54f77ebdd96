//! What has been added since WIT 1.0.0. It travels in the `extensions` fields, and its types are `non_exhaustive`, so
//! they can grow without breaking a mode's source.

use serde_json::{Map, Value, json};

use crate::json::items;
use crate::{Descriptor, Snapshot};

/// What may submit the job, besides the host.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Submitter {
    /// The batch Jobs of the plan.
    Job,
    /// A container that the plan adds to a head that runs once.
    Sidecar,
}

/// The part of a plan that only newer hosts know. One that is asked for something that it does not know refuses the
/// plan, so name each in [`Descriptor::requires`], or ask [`Snapshot::host_has`] first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PlanExtensions {
    /// `headRunsOnce`: in the cluster that the plan creates, a head that may have started is not replaced.
    pub head_runs_once: bool,
}

impl PlanExtensions {
    /// Leaves out what has its default, which every host honours.
    pub(crate) fn to_json(&self) -> String {
        let set = [("headRunsOnce", self.head_runs_once.then_some(json!(true)))];
        Value::Object(
            set.into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value?)))
                .collect(),
        )
        .to_string()
    }
}

impl Descriptor {
    /// Says what submits the job: nothing, if the host or the user does. The host stops a submitter before it concludes
    /// that Ray will never have the job. A mode that does not say is taken to use both kinds.
    pub fn submits_by(self, submitters: &[Submitter]) -> Self {
        let names = submitters.iter().map(|submitter| format!("{submitter:?}")).collect();
        self.extended("submitters", |_| names)
    }

    /// Names a capability of the host, such as `headRunsOnce`. A host that lacks it does not load the mode, and says why.
    pub fn requires(self, capability: &str) -> Self {
        self.extended("requires", |earlier| {
            items(earlier).iter().cloned().chain([json!(capability)]).collect()
        })
    }

    fn extended(self, key: &str, value: impl FnOnce(&Value) -> Value) -> Self {
        let mut extensions: Map<String, Value> = serde_json::from_str(&self.extensions).unwrap_or_default();
        let slot = extensions.entry(key).or_insert(Value::Null);
        *slot = value(slot);
        Self {
            extensions: Value::Object(extensions).to_string(),
            ..self
        }
    }
}

impl Snapshot {
    /// Whether the host has a capability, for a mode that can do without it.
    pub fn host_has(&self, capability: &str) -> bool {
        items(&self.extensions.at("/capabilities"))
            .iter()
            .any(|known| known == capability)
    }
}

//! What the host and a policy's guest say to each other. `wit/policy/policy.wit` documents each field.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use crate::guest::Fault;
use crate::json::Json;
use crate::supervision::{Actions, Lookup, Needs, Supervised, View};
use crate::validate::Violation;

/// A loaded revision of a policy.
pub trait PolicyGuest: Send + Sync {
    fn revision(&self) -> &str;
    fn descriptor(&self) -> &PolicyDescriptor;
    /// Asks the guest for a JSON Patch. The caller must check it.
    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault>;
    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault>;
    /// Asks the guest what `validate` needs to have looked up. The caller must check the lookups.
    fn validation_lookups(&self, subject: &Subject) -> Result<Vec<Lookup>, Fault>;
    /// Asks the guest what should become of a workload. The caller must check the actions.
    fn supervise(&self, view: &View) -> Result<Actions, Fault>;
}

/// What this host can do for a policy beyond `rayprism:policy@1.0.0`. A descriptor may require any of these.
pub const POLICY_CAPABILITIES: [&str; 2] = ["supervise", "validationLookups"];

/// What a policy's guest says about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyDescriptor {
    pub name: String,
    pub version: String,
    pub mutates: bool,
    pub validates: bool,
    pub extensions: PolicyExtensions,
}

/// What a policy declares in its descriptor's extensions.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyExtensions {
    pub supervises: Vec<Supervised>,
    pub validates_with_lookups: bool,
    #[serde(flatten)]
    pub needs: Needs,
}

impl PolicyExtensions {
    /// Returns whether the host will call a function of `rayprism:supervisor`.
    pub fn needs_supervisor_exports(&self) -> bool {
        !self.supervises.is_empty() || self.validates_with_lookups
    }
}

/// The result of one call.
pub struct Answer<T> {
    pub value: T,
    /// The JSON Pointers into the subject that the answer depends on. If they are given, the answer also holds for any
    /// other subject with the same values there.
    pub reads: Option<BTreeSet<String>>,
}

/// A workload as a policy sees it. Each part is the text of a JSON document.
#[derive(Clone, Debug, Default, Hash)]
pub struct Subject {
    pub owner: Arc<str>,
    pub namespace: Arc<str>,
    pub cluster: Option<Arc<str>>,
    pub templates: Arc<str>,
    pub request: Option<Arc<str>>,
    pub pods: Arc<str>,
    pub totals: Arc<str>,
    pub extensions: Arc<str>,
}

impl Subject {
    /// Returns each part with its name.
    pub fn parts(&self) -> [(&'static str, Option<&str>); 8] {
        [
            ("owner", Some(&self.owner)),
            ("namespace", Some(&self.namespace)),
            ("cluster", self.cluster.as_deref()),
            ("templates", Some(&self.templates)),
            ("request", self.request.as_deref()),
            ("pods", Some(&self.pods)),
            ("totals", Some(&self.totals)),
            ("extensions", Some(&self.extensions)),
        ]
    }

    pub fn part(&self, name: &str) -> Option<&str> {
        let (_, text) = self.parts().into_iter().find(|(known, _)| *known == name)?;
        text
    }
}

//! What the host and a policy's guest say to each other. `wit/policy/policy.wit` documents each field.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::guest::Fault;
use crate::json::Json;
use crate::validate::Violation;

/// A loaded revision of a policy.
pub trait PolicyGuest: Send + Sync {
    fn revision(&self) -> &str;
    fn descriptor(&self) -> &PolicyDescriptor;
    /// A JSON Patch, which is yet to be checked.
    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault>;
    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyDescriptor {
    pub name: String,
    pub version: String,
    pub mutates: bool,
    pub validates: bool,
}

pub struct Answer<T> {
    pub value: T,
    /// The JSON Pointers into the subject that it depends on, if it may stand for another call's.
    pub reads: Option<BTreeSet<String>>,
}

/// Each part is the text of a JSON document.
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
    /// Each by its name.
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
        self.parts().into_iter().find(|(known, _)| *known == name)?.1
    }
}

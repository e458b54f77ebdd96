//! What the host and a policy's guest say to each other. `wit/policy/policy.wit` documents each field.

use crate::guest::Fault;
use crate::json::Json;
use crate::validate::Violation;

/// A loaded revision of a policy.
pub trait PolicyGuest: Send + Sync {
    fn revision(&self) -> &str;
    fn descriptor(&self) -> &PolicyDescriptor;
    /// A JSON Patch, which is yet to be checked.
    fn mutate(&self, subject: &Subject) -> Result<Json, Fault>;
    fn validate(&self, subject: &Subject) -> Result<Vec<Violation>, Fault>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyDescriptor {
    pub name: String,
    pub version: String,
    pub mutates: bool,
    pub validates: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub owner: Json,
    pub namespace: Json,
    pub cluster: Option<Json>,
    pub templates: Json,
    pub request: Option<Json>,
    pub pods: Json,
    pub totals: Json,
    pub extensions: Json,
}

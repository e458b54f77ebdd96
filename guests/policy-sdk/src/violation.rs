//! What is wrong with a workload or a config.

pub use crate::bindings::rayprism::policy::types::Violation;

impl Violation {
    /// Says what is wrong with one field. `message` should give the remedy too.
    ///
    /// `field` is a path into the subject, such as `cluster.spec.rayVersion`, or a JSON Pointer.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

//! What is wrong with a RayJob or a config.

use std::fmt;

pub use crate::bindings::rayprism::mode::types::Violation;

impl Violation {
    /// Says what is wrong with one field.
    ///
    /// `field` is a path into the RayJob, such as `spec.backoffLimit`, or into the [`config`](crate::config), such as
    /// `config.team`.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.field, self.message)
    }
}

impl std::error::Error for Violation {}

//! What a check reports: a field, and what is wrong with it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{MESSAGE_BYTES, keep_start};

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Violation {
    /// A path such as `spec.backoffLimit`. It is empty if no single field is at fault.
    pub field: String,
    pub message: String,
}

impl Violation {
    pub fn new(field: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self {
            field: field.to_string(),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

/// Joins the violations into one message that fits in a status.
pub fn describe(violations: &[Violation]) -> String {
    let messages: Vec<_> = violations.iter().map(Violation::to_string).collect();
    keep_start(&messages.join("; "), MESSAGE_BYTES)
}

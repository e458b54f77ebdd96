//! A mode's case files: a snapshot, and what the guest should make of it.
//!
//! Users keep these files, so add only optional fields.

use std::path::Path;

use rayprism_api::guest::Snapshot;
use rayprism_api::json::to_value;
use rayprism_api::{Violation, yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::guest::ModeUnderTest;
use crate::call::Usage;
use crate::digest::Digest;
use crate::harness::case_file::{self, CaseError};
use crate::revision::Revision;

/// Longer strings in a plan, such as a program's source, are expected by their digest.
const LONGEST_SPELLED_OUT: usize = 2000;

#[derive(Debug, Deserialize)]
pub struct Case {
    pub snapshot: Snapshot,
    /// This is absent until the case is first blessed.
    #[serde(default)]
    pub expect: Option<Outcome>,
}

/// What the host gets from a mode for one snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// `validate` found these, so `reconcile` was not called.
    Violations(Vec<Violation>),
    Plan(Value),
    Error(String),
}

impl Case {
    pub fn read(path: &Path) -> Result<Self, CaseError> {
        case_file::read(path)
    }

    pub fn to_yaml(&self) -> Result<String, yaml::YamlError> {
        // One map would be sorted by its keys, and put the expectation first.
        let mut text = yaml::to_string(&json!({"snapshot": self.snapshot}))?;
        if let Some(outcome) = &self.expect {
            text += &yaml::to_string(&json!({"expect": outcome}))?;
        }
        Ok(text)
    }
}

impl Outcome {
    /// Calls the guest's `validate` and, if that finds nothing, its `reconcile`. The usage is that of the last call.
    pub fn of(guest: &Revision, snapshot: &Snapshot) -> (Self, Usage) {
        Self::of_mode(guest, snapshot)
    }

    /// Does the same as `of`, for a guest that need not be a component. Long strings in the plan are abridged.
    pub(super) fn of_mode(guest: &dyn ModeUnderTest, snapshot: &Snapshot) -> (Self, Usage) {
        let validation = guest.call_validate(&snapshot.job, &snapshot.config);
        let violations = match validation.result {
            Ok(violations) => violations,
            Err(fault) => return (Self::Error(fault.to_string()), validation.usage),
        };
        if !violations.is_empty() {
            return (Self::Violations(violations), validation.usage);
        }

        let call = guest.call_reconcile(snapshot);
        let outcome = match call.result {
            Ok(plan) => Self::Plan(abridge(to_value(&plan))),
            Err(fault) => Self::Error(fault.to_string()),
        };
        (outcome, call.usage)
    }
}

/// Replaces each long string with its length and the start of its digest.
fn abridge(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > LONGEST_SPELLED_OUT => {
            let digest = Digest::of(text.as_bytes());
            Value::String(format!("<{} bytes, sha256:{}>", text.len(), &digest.hex()[..16]))
        }
        Value::Array(items) => items.into_iter().map(abridge).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, abridge(field))).collect(),
        other => other,
    }
}

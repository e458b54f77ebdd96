//! What both a mode's plan and a supervisor's actions can ask for.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::call::Call;
use super::lookup::Lookup;
use super::needs::Needs;
use crate::validate::Violation;

const MAX_KEY_BYTES: usize = 63;

/// A guest's state. It is an object, so that each of a guest's helpers can keep a key of its own.
pub type State = Map<String, Value>;
/// Changes to a guest's outputs, in which `None` removes one.
pub type OutputChanges = BTreeMap<String, Option<String>>;

#[derive(Clone, Copy)]
pub struct Requests<'a> {
    pub lookups: &'a [Lookup],
    pub calls: &'a [Call],
    /// The keys to replace, or with `null` to remove.
    pub state: &'a State,
    pub outputs: &'a OutputChanges,
}

impl Requests<'_> {
    /// Returns whether there is anything that would be saved with the workload.
    pub fn has_anything_to_save(&self) -> bool {
        !(self.calls.is_empty() && self.state.is_empty() && self.outputs.is_empty())
    }

    /// Makes the checks that need nothing but the guest's descriptor.
    pub fn check(&self, needs: &Needs) -> Result<(), Violation> {
        Lookup::check_all(self.lookups, needs)?;
        Call::check_all(self.calls, needs)?;
        if !self.outputs.keys().all(|key| is_key(key)) {
            let message = "a key must be 1 to 63 letters, digits, dashes, dots and underscores";
            return Err(Violation::new("outputs", message));
        }
        Ok(())
    }
}

/// Returns whether the text can name a call or an output. Such a name is safe in a header and in a JSONPath.
pub(super) fn is_key(key: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    (1..=MAX_KEY_BYTES).contains(&key.len()) && key.bytes().all(is_allowed)
}

//! What both a mode and a supervisor can ask of the host. The SDKs of modes and of policies share this file.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::call::{Call, CallState};
use crate::document::Document;
use crate::lookup::{Found, Lookup};

/// A guest's state, in which each of its helpers has its own keys.
pub(crate) type State = Map<String, Value>;

/// The keys that a plan's extensions and a supervisor's actions have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Requests {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lookups: Vec<Lookup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call>,
    /// `None` removes an output.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Option<String>>,
}

impl Requests {
    /// Asks for the lookup, and returns its result if that is shown. Two helpers may ask for the same one.
    pub fn look_up<'a>(&mut self, lookup: Lookup, shown: &'a [Found]) -> Option<&'a [Document]> {
        let result = lookup.result_in(shown);
        if !self.lookups.contains(&lookup) {
            self.lookups.push(lookup);
        }
        result
    }

    /// Asks for the call, and returns what has become of it. As in the host, the first call under a key counts.
    pub fn call(&mut self, call: Call, shown: &BTreeMap<String, CallState>) -> CallState {
        let state = shown.get(&call.key).cloned().unwrap_or(CallState::Pending);
        if !self.calls.iter().any(|earlier| earlier.key == call.key) {
            self.calls.push(call);
        }
        state
    }
}

/// Reads one key of a state. A value of another type, as an earlier version of the guest may have saved, is an error.
pub(crate) fn read_state<T: DeserializeOwned>(state: &State, key: &str) -> crate::Result<Option<T>> {
    let value = state.get(key).unwrap_or(&Value::Null);
    serde::Deserialize::deserialize(value).map_err(|error| format!("cannot read the state {key}: {error}").into())
}

//! Changing a JSON document, and saying so as an operation of a JSON Patch (RFC 6902). The SDKs of modes and of policies
//! share this file.

use serde::Serialize;
use serde_json::Value;

use crate::pointer::{self, Descent, unescape};

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Operation<'a> {
    Add { path: &'a str, value: &'a Value },
    Replace { path: &'a str, value: &'a Value },
    Remove { path: &'a str },
}

impl Operation<'_> {
    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Puts `value` at `pointer`, and returns the operation as JSON text. `descent` says how far the pointer leads.
pub(crate) fn write(descent: Descent, pointer: &str, value: Value) -> String {
    let Descent { deepest, missing } = descent;
    let Some((step, below)) = pointer::split_first(missing) else {
        let replace = Operation::Replace {
            path: pointer,
            value: &value,
        };
        let operation = replace.to_json();
        *deepest = value;
        return operation;
    };
    // An `add` needs its parent to exist, so it goes to the first missing step and brings the others along.
    let path = &pointer[..pointer.len() - below.len()];
    let value = pointer::nest(below, value);
    let operation = Operation::Add { path, value: &value }.to_json();
    insert(deepest, &step, value);
    operation
}

/// Adds `value` to an object under the key `step`. In an array it goes before the index `step`, or else to the end.
pub(crate) fn insert(parent: &mut Value, step: &str, value: Value) {
    match parent {
        Value::Object(fields) => {
            fields.insert(step.to_owned(), value);
        }
        Value::Array(items) => {
            let index = step.parse().unwrap_or(usize::MAX).min(items.len());
            items.insert(index, value);
        }
        _ => {}
    }
}

/// Removes the value at `pointer`, and returns the operation as JSON text.
pub(crate) fn remove(document: &mut Value, pointer: &str) -> String {
    let (parent, step) = pointer.rsplit_once('/').unwrap_or_default();
    match document.pointer_mut(parent) {
        Some(Value::Object(fields)) => {
            fields.remove(unescape(step).as_ref());
        }
        Some(Value::Array(items)) => {
            if let Ok(index) = step.parse()
                && index < items.len()
            {
                items.remove(index);
            }
        }
        _ => {}
    }
    Operation::Remove { path: pointer }.to_json()
}

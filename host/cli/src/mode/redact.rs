//! Takes environment values and passwords out of a snapshot, since that is where people keep secrets.

use anyhow::Result;
use rayprism_api::guest::Snapshot;
use rayprism_api::json::{parse_strict, to_value};
use rayprism_api::{keys, yaml};
use serde_json::Value;

const REDACTED: &str = "<redacted>";

pub fn redact_snapshot(snapshot: &Snapshot) -> Result<Snapshot> {
    let mut tree = to_value(snapshot);
    redact(&mut tree);
    Ok(parse_strict(tree, "")?)
}

/// Redacts the fields that `redact_field` knows, at any depth, and removes the attempt record.
fn redact(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                redact(item);
            }
        }
        Value::Object(fields) => {
            fields.remove(keys::ATTEMPT);
            for (name, field) in fields {
                redact_field(name, field);
            }
        }
        _ => {}
    }
}

/// Redacts a field whose name says that it may hold secrets, and searches inside any other.
fn redact_field(name: &str, field: &mut Value) {
    match (name, field) {
        ("env", Value::Array(variables)) => {
            for variable in variables {
                redact_literal_value(variable);
            }
        }
        ("env_vars" | "stringData", Value::Object(variables)) => {
            for value in variables.values_mut() {
                *value = REDACTED.into();
            }
        }
        ("redisPassword", credential) => redact_literal_value(credential),
        ("redis-password", password) => *password = REDACTED.into(),
        // Text that does not parse is dropped whole, since its secrets cannot be found.
        ("runtimeEnvYAML", Value::String(text)) => *text = redact_yaml(text).unwrap_or_default(),
        (_, other) => redact(other),
    }
}

/// Redacts the `value` of a variable or a credential. A `valueFrom` is only a reference, and stays.
fn redact_literal_value(holder: &mut Value) {
    if let Some(value) = holder.get_mut("value") {
        *value = REDACTED.into();
    }
}

fn redact_yaml(text: &str) -> Option<String> {
    let mut document = yaml::documents(text).ok()?.pop()?;
    redact(&mut document);
    yaml::to_string(&document).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// Wraps a value in an object for each key, and in an array for each empty key.
    fn nest(mut value: Value, keys: &[String]) -> Value {
        for key in keys {
            value = if key.is_empty() {
                json!([value])
            } else {
                json!({key: value})
            };
        }
        value
    }

    proptest! {
        #[test]
        fn a_secret_is_gone_at_any_depth(path in prop::collection::vec("[a-d]{0,3}", 0..5), rest in "\\PC{0,9}") {
            let secret = format!("hunter2{rest}");
            let runtime_env = yaml::to_string(&json!({"env_vars": {"KEPT": secret}})).unwrap();
            let holder = json!({"env": [{"name": "KEPT", "value": secret}], "runtimeEnvYAML": runtime_env});
            let mut tree = nest(holder, &path);

            redact(&mut tree);

            let text = tree.to_string();
            prop_assert!(!text.contains("hunter2"));
            prop_assert_eq!(text.matches("KEPT").count(), 2);
        }
    }
}

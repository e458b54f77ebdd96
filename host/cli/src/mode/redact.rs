//! Takes the likely secrets out of a snapshot: environment values, passwords, looked-up data and the answers to calls.

use anyhow::Result;
use rayprism_api::guest::Snapshot;
use rayprism_api::json::{parse_strict, to_value};
use rayprism_api::{keys, yaml};
use serde_json::Value;

const REDACTED: &str = "<redacted>";

pub fn redact_snapshot(snapshot: &Snapshot) -> Result<Snapshot> {
    let mut tree = to_value(snapshot);
    redact(&mut tree);
    if let Some(extensions) = tree.get_mut("extensions") {
        redact_lookups(extensions);
        redact_answers(extensions);
    }
    Ok(parse_strict(tree, "")?)
}

/// Redacts the values in the data of each object that a lookup has found. The keys stay.
fn redact_lookups(extensions: &mut Value) {
    let found = members_of(extensions, "lookups");
    for object in found.into_iter().flat_map(|lookup| members_of(lookup, "objects")) {
        for field in ["data", "binaryData"] {
            for value in members_of(object, field) {
                *value = REDACTED.into();
            }
        }
    }
}

fn redact_answers(extensions: &mut Value) {
    for call in members_of(extensions, "calls") {
        if let Some(body) = call.get_mut("body") {
            *body = REDACTED.into();
        }
    }
}

/// Returns the items of the list, or the values of the map, in that field.
fn members_of<'a>(holder: &'a mut Value, field: &str) -> Vec<&'a mut Value> {
    match holder.get_mut(field) {
        Some(Value::Array(items)) => items.iter_mut().collect(),
        Some(Value::Object(fields)) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

/// Redacts the fields that `redact_field` knows, at any depth, and removes the operator's two records.
fn redact(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                redact(item);
            }
        }
        Value::Object(fields) => {
            fields.remove(keys::ATTEMPT);
            fields.remove(keys::SUPERVISION);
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
        ("runtimeEnvYAML" | "serveConfigV2", Value::String(text)) => *text = redact_yaml(text).unwrap_or_default(),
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

    #[test]
    fn the_supervision_record_and_what_lookups_and_calls_have_brought_are_gone() {
        let found = json!({"kind": "ConfigMap", "data": {"KEPT": "hunter2"}, "binaryData": {"KEPT": "hunter2"}});
        let snapshot = Snapshot {
            job: rayprism_api::Json::of(&json!({"metadata": {"annotations": {keys::SUPERVISION: "hunter2"}}})),
            extensions: rayprism_api::Json::of(&json!({
                "lookups": [{"name": "KEPT", "objects": [found]}],
                "calls": {"KEPT": {"state": "answered", "status": 200, "body": "hunter2"}},
                "lastingState": {"step": "KEPT"},
            })),
            ..Snapshot::default()
        };

        let text = to_value(&redact_snapshot(&snapshot).unwrap()).to_string();

        assert!(!text.contains("hunter2"), "{text}");
        assert_eq!(text.matches("KEPT").count(), 5, "{text}");
    }

    proptest! {
        #[test]
        fn a_secret_is_gone_at_any_depth(path in prop::collection::vec("[a-d]{0,3}", 0..5), rest in "\\PC{0,9}") {
            let secret = format!("hunter2{rest}");
            let runtime_env = yaml::to_string(&json!({"env_vars": {"KEPT": secret}})).unwrap();
            let holder = json!({
                "env": [{"name": "KEPT", "value": secret}],
                "runtimeEnvYAML": runtime_env,
                "serveConfigV2": runtime_env,
            });
            let mut tree = nest(holder, &path);

            redact(&mut tree);

            let text = tree.to_string();
            prop_assert!(!text.contains("hunter2"));
            prop_assert_eq!(text.matches("KEPT").count(), 3);
        }
    }
}

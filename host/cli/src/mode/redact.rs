//! Taking environment values out of a snapshot, since that is where people keep secrets.

use anyhow::Result;
use rayprism_api::guest::Snapshot;
use rayprism_api::json::{parse_strict, to_value};
use rayprism_api::{keys, yaml};
use serde_json::Value;

const REDACTED: &str = "<redacted>";

pub fn snapshot(snapshot: &Snapshot) -> Result<Snapshot> {
    let mut tree = to_value(snapshot);
    redact(&mut tree);
    Ok(parse_strict(tree, "")?)
}

fn redact(value: &mut Value) {
    let hide = |value: &mut Value| *value = REDACTED.into();
    match value {
        Value::Array(items) => items.iter_mut().for_each(redact),
        Value::Object(fields) => {
            fields.remove(keys::ATTEMPT);
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("env", Value::Array(variables)) => {
                        variables.iter_mut().filter_map(|it| it.get_mut("value")).for_each(hide)
                    }
                    ("env_vars" | "stringData", Value::Object(variables)) => variables.values_mut().for_each(hide),
                    ("redisPassword", credential) => credential.get_mut("value").into_iter().for_each(hide),
                    ("redis-password", password) => hide(password),
                    ("runtimeEnvYAML", Value::String(text)) => *text = redact_yaml(text).unwrap_or_default(),
                    (_, other) => redact(other),
                }
            }
        }
        _ => {}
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

    proptest! {
        #[test]
        fn a_secret_is_gone_at_any_depth(path in prop::collection::vec("[a-d]{0,3}", 0..5), rest in "\\PC{0,9}") {
            let secret = format!("hunter2{rest}");
            let runtime_env = yaml::to_string(&json!({"env_vars": {"KEPT": secret}})).unwrap();
            let holder = json!({"env": [{"name": "KEPT", "value": secret}], "runtimeEnvYAML": runtime_env});
            let mut tree = path.iter().fold(holder, |inner, key| if key.is_empty() { json!([inner]) } else { json!({key: inner}) });
            redact(&mut tree);
            let text = tree.to_string();
            prop_assert_eq!((text.contains("hunter2"), text.matches("KEPT").count()), (false, 2));
        }
    }
}

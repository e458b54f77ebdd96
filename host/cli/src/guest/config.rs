//! Reads a guest's config from a file, and replaces the config that a resource has.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rayprism_api::yaml;
use serde_json::{Value, json};

/// Reads the file of `--config`, if the flag was given.
pub fn read_if_given(path: Option<&Path>) -> Result<Option<Value>> {
    let Some(path) = path else {
        return Ok(None);
    };
    let config = read_mapping(path).with_context(|| path.display().to_string())?;
    Ok(Some(config))
}

fn read_mapping(path: &Path) -> Result<Value> {
    let text = std::fs::read_to_string(path)?;
    match yaml::documents(&text)?.as_slice() {
        [] => Ok(json!({})),
        [mapping] if mapping.is_object() => Ok(mapping.clone()),
        _ => bail!("it must be one YAML mapping"),
    }
}

/// Returns the merge patch that turns `old` into exactly `new`. It is `new`, with a null for each key to remove.
pub fn replacing_patch(old: &Value, new: Value) -> Value {
    let Value::Object(old_fields) = old else {
        return new;
    };
    let Value::Object(mut patch) = new else {
        return new;
    };
    for (key, old_value) in old_fields {
        let value = match patch.remove(key) {
            Some(new_value) => replacing_patch(old_value, new_value),
            None => Value::Null,
        };
        patch.insert(key.clone(), value);
    }
    Value::Object(patch)
}

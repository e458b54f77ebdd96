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
    let mapping = read_mapping(path).with_context(|| path.display().to_string())?;
    // A patch cannot store a null, so they are dropped here. A first install then matches a later one.
    let mut config = json!({});
    json_patch::merge(&mut config, &mapping);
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

/// Returns the JSON merge patch that replaces `old` with `new`. A merge patch keeps the keys that it does not name, so
/// each removed key gets a null. A null in `new` removes its key too.
pub fn merge_patch_between(old: &Value, new: Value) -> Value {
    let Value::Object(old_fields) = old else {
        return new;
    };
    let Value::Object(mut patch) = new else {
        return new;
    };
    for (key, old_value) in old_fields {
        let value = match patch.remove(key) {
            Some(new_value) => merge_patch_between(old_value, new_value),
            None => Value::Null,
        };
        patch.insert(key.clone(), value);
    }
    Value::Object(patch)
}

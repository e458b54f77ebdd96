//! JSON that is kept as text until somebody needs to look inside.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_ignored::Path;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::validate::Violation;

/// A valid JSON document. As text it is several times smaller than its parsed form, and clones share it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Serializes a value.
    pub fn of(value: &impl Serialize) -> Self {
        // Only maps with non-string keys fail to serialize, and none of our types has one.
        let text = serde_json::value::to_raw_value(value).unwrap_or_default();
        Self(text.into())
    }

    /// Takes the text as it is, if it is JSON.
    pub fn from_text(text: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(text)?.into()))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Parses the document into a tree, which is `null` if the document nests too deeply.
    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// Parses the document as a `T`. Unlike `parse_strict`, it accepts unknown fields. `field` is the document's own
    /// path, with which the error's path begins.
    pub fn parse<T: DeserializeOwned>(&self, field: &str) -> Result<T, Violation> {
        match serde_json::from_str(self.text()) {
            Ok(parsed) => Ok(parsed),
            // Tracking the path is slow, so only a failure pays for it.
            Err(_) => parse_strict(self.value(), field),
        }
    }

    /// Whether the text is exactly `{}`, `[]` or `null`.
    pub fn is_empty(&self) -> bool {
        matches!(self.text(), "{}" | "[]" | "null")
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::of(&serde_json::Map::new())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.value() == other.value()
    }
}

/// This hashes the text, so equal documents that are spelled differently hash differently. Use it to notice a change.
impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text().hash(state);
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// Parses `value`, which stands at `field`, and rejects fields that `T` does not have.
pub fn parse_strict<T: DeserializeOwned>(value: Value, field: &str) -> Result<T, Violation> {
    let mut first_unknown = None;
    // A closure's own type would differ for each `T`, and all of a Pod's fields would be compiled again for each.
    let mut on_unknown: &mut dyn FnMut(Path) = &mut |path| {
        first_unknown.get_or_insert_with(|| format_path(&path));
    };
    let deserializer = serde_ignored::Deserializer::new(value, &mut on_unknown);
    let parsed = serde_path_to_error::deserialize(deserializer).map_err(|error| {
        let path = error.path().to_string();
        Violation::new(join_paths(field, &path), error.inner())
    })?;
    match first_unknown {
        Some(path) => Err(Violation::new(join_paths(field, &path), "unknown field")),
        None => Ok(parsed),
    }
}

fn join_paths(parent: &str, child: &str) -> String {
    match (parent, child) {
        (_, "." | "") => parent.to_owned(),
        ("", _) => child.to_owned(),
        _ => format!("{parent}.{child}"),
    }
}

/// Writes a path as Kubernetes does, such as `containers[0].name`.
fn format_path(path: &Path) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", format_path(parent)),
        Path::Map { parent, key } => {
            let path = format!("{}.{key}", format_path(parent));
            path.trim_start_matches('.').to_owned()
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => format_path(parent),
    }
}

/// Serializes a value to a JSON tree.
pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Puts back the empty fields that our types leave out.
///
/// `authored` is a spec as its author wrote it, and `parsed` is the same spec after a trip through our types.
/// `written` gets each empty field that the trip lost. A field that a mode or a policy has removed from `written` is
/// still in `parsed`, and so stays removed.
pub fn restore_empty_fields(written: &mut Value, authored: &Value, parsed: &Value) {
    match (written, authored) {
        (Value::Object(written), Value::Object(authored)) => {
            for (name, value) in authored {
                match (written.get_mut(name), parsed.get(name)) {
                    (Some(written), Some(parsed)) => restore_empty_fields(written, value, parsed),
                    (None, None) if is_empty(value) => {
                        written.insert(name.clone(), value.clone());
                    }
                    _ => {}
                }
            }
        }
        (Value::Array(written), Value::Array(authored)) => {
            for (index, (written, authored)) in written.iter_mut().zip(authored).enumerate() {
                restore_empty_fields(written, authored, &parsed[index]);
            }
        }
        _ => {}
    }
}

/// Whether this is `false`, the integer 0, or an empty string, list or object. `null` is not: it stands for no field.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

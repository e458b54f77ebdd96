//! JSON that is kept as text until somebody needs to look inside.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::validate::Violation;

/// A valid JSON document. As text it is several times smaller than its parsed form, and clones share it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        // Only maps with non-string keys fail to serialize, and none of our types has one.
        Self(serde_json::value::to_raw_value(value).unwrap_or_default().into())
    }

    pub fn from_text(text: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(text)?.into()))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// `null` if the document nests too deeply to parse.
    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// Parses the document that stands at `field`. The error names the field at fault.
    pub fn parse<T: DeserializeOwned>(&self, field: &str) -> Result<T, Violation> {
        // Tracking the path is slow, so only a failure pays for it.
        serde_json::from_str(self.text()).or_else(|_| parse_strict(self.value(), field))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.text(), "{}" | "[]" | "null")
    }
}

/// Parses `value`, which stands at `field`, and refuses fields that `T` does not have.
pub fn parse_strict<T: DeserializeOwned>(value: Value, field: &str) -> Result<T, Violation> {
    let below = |path: String| match (field, path.as_str()) {
        (_, "." | "") => field.to_owned(),
        ("", _) => path,
        _ => format!("{field}.{path}"),
    };
    let mut unknown = None;
    // A closure's own type would differ for each `T`, and all of a Pod's fields would be compiled again for each.
    let mut note: &mut dyn FnMut(serde_ignored::Path) = &mut |path| _ = unknown.get_or_insert_with(|| spell(&path));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note))
        .map_err(|error| Violation::new(below(error.path().to_string()), error.inner()))?;
    match unknown {
        Some(path) => Err(Violation::new(below(path), "unknown field")),
        None => Ok(parsed),
    }
}

fn spell(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", spell(parent)),
        Path::Map { parent, key } => format!("{}.{key}", spell(parent)).trim_start_matches('.').to_owned(),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => spell(parent),
    }
}

/// `value` as a JSON tree.
pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// Gives `written` the empty fields that `authored` lost on its way through our types, from which it came out as
/// `parsed`. A field that a mode or a policy has removed is still in `parsed`, and so stays removed.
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

/// Whether this is the zero value of its type.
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

/// Hashes the text, so equal documents that are spelled differently hash differently. Use it to notice change.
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

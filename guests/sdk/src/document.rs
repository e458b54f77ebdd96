//! One JSON document from the host.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::value_at;

/// A JSON document from the host, such as a RayJob. Only the parts that are asked for get parsed.
#[derive(Clone, Debug)]
pub struct Document(String);

impl Document {
    /// Wraps JSON text. Text that is not JSON reads as `null`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Returns the value at a JSON Pointer, such as `/spec/backoffLimit`, or `null` if there is none.
    pub fn at(&self, pointer: &str) -> Value {
        value_at(&self.0, pointer)
    }

    /// Returns the string at a JSON Pointer.
    pub fn string(&self, pointer: &str) -> Option<String> {
        match self.at(pointer) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the whole document.
    pub fn value(&self) -> Value {
        self.at("")
    }

    /// Returns the document's text.
    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    /// Returns an object's name.
    pub fn name(&self) -> String {
        self.string("/metadata/name").unwrap_or_default()
    }

    /// Returns one of an object's annotations. They are how a RayJob passes parameters to a guest.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.at("/metadata/annotations")[key].as_str().map(str::to_owned)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self::new(text))
    }
}

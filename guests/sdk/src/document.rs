use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// A JSON document from the host, such as a RayJob. Only the parts that are asked for get parsed.
#[derive(Clone, Debug)]
pub struct Document(String);

impl Document {
    /// Wraps JSON text. Text that is not JSON reads as `null`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The value at a JSON Pointer, such as `/spec/backoffLimit`, or `null` if there is none.
    ///
    /// ```
    /// let job = rayprism_sdk::Document::new(r#"{"spec": {"ports": [{"a/b": 80}]}}"#);
    /// assert_eq!(job.at("/spec/ports/0/a~1b"), 80);
    /// assert!(job.at("/spec/missing/0").is_null());
    /// ```
    pub fn at(&self, pointer: &str) -> Value {
        let text = pointer.split('/').skip(1).try_fold(self.0.as_str(), child);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The string at a JSON Pointer.
    pub fn string(&self, pointer: &str) -> Option<String> {
        match self.at(pointer) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// The whole document.
    pub fn value(&self) -> Value {
        self.at("")
    }

    /// An object's name.
    pub fn name(&self) -> String {
        self.string("/metadata/name").unwrap_or_default()
    }

    /// One of an object's annotations. They are how a RayJob passes parameters to its mode.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.at("/metadata/annotations")[key].as_str().map(str::to_owned)
    }
}

fn child<'a>(text: &'a str, step: &str) -> Option<&'a str> {
    let found: &RawValue = if text.starts_with('[') {
        serde_json::from_str::<Vec<_>>(text).ok()?.into_iter().nth(step.parse().ok()?)?
    } else {
        let key = step.replace("~1", "/").replace("~0", "~");
        serde_json::from_str::<BTreeMap<Cow<str>, _>>(text).ok()?.remove(key.as_str())?
    };
    Some(found.get())
}

/// The items of an array. Anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

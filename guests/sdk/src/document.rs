use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// A JSON document from the host, such as a RayJob. Only the parts that are asked for get parsed.
#[derive(Clone, Debug)]
pub struct Document(String);

impl Document {
    /// Wraps JSON text. Text that is not JSON reads as `null`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The value at a JSON Pointer, such as `/spec/backoffLimit`, or `null` if there is none.
    pub fn at(&self, pointer: &str) -> Value {
        let mut found = Value::Null;
        let search = Search { steps: pointer.split('/').skip(1), found: &mut found };
        // It stops reading at the value, and the parser takes that for an error.
        _ = search.deserialize(&mut serde_json::Deserializer::from_str(&self.0));
        found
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

    /// One of an object's annotations. They are how a RayJob passes parameters to a guest.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.at("/metadata/annotations")[key].as_str().map(str::to_owned)
    }
}

/// Follows a pointer through a document, in one reading.
struct Search<'a, Steps> {
    steps: Steps,
    found: &'a mut Value,
}

impl<'de, 'p, Steps: Iterator<Item = &'p str> + Clone> DeserializeSeed<'de> for Search<'_, Steps> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.steps.clone().next().is_some() {
            return deserializer.deserialize_any(self);
        }
        Value::deserialize(deserializer).map(|value| *self.found = value)
    }
}

impl<'de, 'p, Steps: Iterator<Item = &'p str> + Clone> Visitor<'de> for Search<'_, Steps> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let wanted = self.steps.next().unwrap_or_default().replace("~1", "/").replace("~0", "~");
        while let Some(key) = fields.next_key::<String>()? {
            if key == wanted {
                return fields.next_value_seed(self);
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let Some(index) = self.steps.next().and_then(|step| step.parse::<usize>().ok()) else { return Ok(()) };
        for _ in 0..index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        items.next_element_seed(self).map(drop)
    }
}

/// The items of an array. Anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_pointer_leads_through_objects_and_arrays() {
    let job = Document::new(r#"{"spec": {"ports": [{"a/b": 80}]}}"#);
    assert_eq!(job.at("/spec/ports/0/a~1b"), 80);
    assert!(job.at("/spec/missing/0").is_null());
}

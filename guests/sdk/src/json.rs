//! Reading JSON. The SDKs of modes and of policies share this file.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The value at a JSON Pointer, or `null` if there is none. Nothing else in `text` gets parsed.
pub(crate) fn value_at(text: &str, pointer: &str) -> Value {
    let mut found = Value::Null;
    let search = Search {
        steps: pointer.split('/').skip(1),
        found: &mut found,
    };
    // It stops reading at the value, and the parser takes that for an error.
    _ = search.deserialize(&mut serde_json::Deserializer::from_str(text));
    found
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
        let wanted = self
            .steps
            .next()
            .unwrap_or_default()
            .replace("~1", "/")
            .replace("~0", "~");
        while let Some(key) = fields.next_key::<String>()? {
            if key == wanted {
                return fields.next_value_seed(self);
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let Some(index) = self.steps.next().and_then(|step| step.parse::<usize>().ok()) else {
            return Ok(());
        };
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
    let job = r#"{"spec": {"ports": [{"a/b": 80}]}}"#;
    assert_eq!(value_at(job, "/spec/ports/0/a~1b"), 80);
    assert!(value_at(job, "/spec/missing/0").is_null());
}

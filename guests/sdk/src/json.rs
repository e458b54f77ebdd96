//! Reading JSON. The SDKs of modes and of policies share this file.

use std::fmt;
use std::iter::Skip;
use std::str::Split;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Returns the value at a JSON Pointer, or `null` if there is none. No other value in `text` is built.
pub(crate) fn value_at(text: &str, pointer: &str) -> Value {
    let mut found = Value::Null;
    let search = Search {
        steps: pointer.split('/').skip(1),
        found: &mut found,
    };
    // The search stops reading at the value, and the parser takes that for an error.
    _ = search.deserialize(&mut serde_json::Deserializer::from_str(text));
    found
}

/// Follows a pointer through a document, in one reading.
struct Search<'a> {
    /// The steps of the pointer that are still to be taken.
    steps: Skip<Split<'a, char>>,
    /// Where to put the value at the pointer's end.
    found: &'a mut Value,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let has_more_steps = self.steps.clone().next().is_some();
        if has_more_steps {
            return deserializer.deserialize_any(self);
        }
        *self.found = Value::deserialize(deserializer)?;
        Ok(())
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let step = self.steps.next().unwrap_or_default();
        let wanted = step.replace("~1", "/").replace("~0", "~");
        while let Some(key) = fields.next_key::<String>()? {
            if key == wanted {
                return fields.next_value_seed(self);
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let step = self.steps.next().unwrap_or_default();
        let Ok(index) = step.parse::<usize>() else {
            return Ok(());
        };
        for _ in 0..index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        items.next_element_seed(self)?;
        Ok(())
    }
}

/// Returns the items of an array. Anything else has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_pointer_leads_through_objects_and_arrays() {
    let job = r#"{"spec": {"ports": [{"a/b": 80}]}}"#;
    assert_eq!(value_at(job, "/spec/ports/0/a~1b"), 80);
    assert!(value_at(job, "/spec/missing/0").is_null());
}

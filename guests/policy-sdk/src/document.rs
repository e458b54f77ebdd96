//! One JSON document from the host, which notes what is read of it.

use std::fmt;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::value_at;
use crate::pointer::escape;
use crate::reads;

/// A JSON document, such as one part of a [`Subject`](crate::Subject). Only what is asked for gets parsed.
#[derive(Clone)]
pub struct Document {
    /// Its JSON Pointer in the subject, if it is a part of one.
    root: Option<&'static str>,
    text: String,
}

impl Document {
    /// Wraps JSON text. Text that is not JSON reads as `null`.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            root: None,
            text: text.into(),
        }
    }

    /// Wraps the part of the subject that lies at `root`.
    pub(crate) fn part(root: &'static str, text: String) -> Self {
        Self { root: Some(root), text }
    }

    /// Returns the value at a JSON Pointer, such as `/spec/backoffLimit`, or `null` if there is none.
    ///
    /// In a part of the subject, the pointer is noted as read, so that the host knows what the answer depends on.
    pub fn at(&self, pointer: &str) -> Value {
        if let Some(root) = self.root {
            // `value_at` ignores what comes before the first slash.
            let steps = pointer.trim_start_matches(|character| character != '/');
            reads::note(&[root, steps].concat());
        }
        value_at(&self.text, pointer)
    }

    /// Returns the string at a JSON Pointer.
    pub fn string(&self, pointer: &str) -> Option<String> {
        self.at(pointer).as_str().map(str::to_owned)
    }

    /// Returns the whole document.
    pub fn value(&self) -> Value {
        self.at("")
    }

    /// Returns an object's name.
    pub fn name(&self) -> String {
        self.string("/metadata/name").unwrap_or_default()
    }

    /// Returns one of an object's annotations.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.string(&format!("/metadata/annotations/{}", escape(key)))
    }

    /// Parses the whole document. The caller must note what it reads of the result.
    pub(crate) fn parse_without_noting(&self) -> Value {
        value_at(&self.text, "")
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.value())
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self::new(text))
    }
}

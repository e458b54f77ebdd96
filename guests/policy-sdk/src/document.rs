use std::fmt;

use serde_json::Value;

use crate::json::value_at;
use crate::{escape, reads};

/// A JSON document, such as one part of a [`Subject`](crate::Subject). Only what is asked for gets parsed.
#[derive(Clone)]
pub struct Document {
    /// Its own JSON Pointer, if it is in the subject.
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

    pub(crate) fn part(root: &'static str, text: String) -> Self {
        Self { root: Some(root), text }
    }

    /// The value at a JSON Pointer, such as `/spec/backoffLimit`, or `null` if there is none.
    pub fn at(&self, pointer: &str) -> Value {
        // `value_at` ignores what comes before the first slash.
        self.root
            .inspect(|root| reads::note(&[root, pointer.trim_start_matches(|it| it != '/')].concat()));
        value_at(&self.text, pointer)
    }

    /// The string at a JSON Pointer.
    pub fn string(&self, pointer: &str) -> Option<String> {
        self.at(pointer).as_str().map(str::to_owned)
    }

    /// The whole document.
    pub fn value(&self) -> Value {
        self.at("")
    }

    /// An object's name.
    pub fn name(&self) -> String {
        self.string("/metadata/name").unwrap_or_default()
    }

    /// One of an object's annotations.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.string(&format!("/metadata/annotations/{}", escape(key)))
    }

    /// The caller must note what it reads of the result.
    pub(crate) fn parse_unnoted(&self) -> Value {
        value_at(&self.text, "")
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.value())
    }
}

//! Typed settings from a mode's config.
//!
//! Return a setting's [`Violation`] from `validate`. Its field begins with `config.`, so the SubmissionMode is not
//! Ready, and says why.
//!
//! ```
//! use rayprism_sdk::{Document, config};
//!
//! let given = Document::new(r#"{"team": "vision", "maxGpus": "2"}"#);
//! assert_eq!(config::get(&given, "team"), Ok(Some("vision".to_owned())));
//! assert_eq!(config::get::<bool>(&given, "dryRun"), Ok(None));
//! let wrong = config::get::<u64>(&given, "maxGpus").unwrap_err();
//! assert_eq!(wrong.to_string(), r#"config.maxGpus: must be a whole number that is not negative, not "2""#);
//! ```

use std::collections::BTreeMap;

use crate::{Document, Value, Violation};

/// A type that a setting can have.
pub trait Setting: Sized {
    /// What follows "must be" when a value is of another type.
    const EXPECTED: &str;

    /// `None` if the value is of another type.
    fn from_value(value: &Value) -> Option<Self>;
}

/// The setting under `key`, or `None` if it is not set.
pub fn get<T: Setting>(config: &Document, key: &str) -> Result<Option<T>, Violation> {
    match &config.value()[key] {
        Value::Null => Ok(None),
        value => T::from_value(value)
            .map(Some)
            .ok_or_else(|| Violation::new(format!("config.{key}"), format!("must be {}, not {value}", T::EXPECTED))),
    }
}

impl Setting for bool {
    const EXPECTED: &str = "true or false";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_bool()
    }
}

impl Setting for u64 {
    const EXPECTED: &str = "a whole number that is not negative";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_u64()
    }
}

impl Setting for String {
    const EXPECTED: &str = "a string";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_str().map(str::to_owned)
    }
}

impl Setting for BTreeMap<String, String> {
    const EXPECTED: &str = "a map of strings";

    fn from_value(value: &Value) -> Option<Self> {
        value
            .as_object()?
            .iter()
            .map(|(key, item)| Some((key.clone(), String::from_value(item)?)))
            .collect()
    }
}

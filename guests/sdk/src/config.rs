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

use serde_json::Value;

use crate::document::Document;
use crate::violation::Violation;

/// A type that a setting can have.
pub trait Setting: Sized {
    /// What follows "must be" when a value is of another type.
    const EXPECTED: &str;

    /// Reads the setting, or returns `None` if the value is of another type.
    fn from_value(value: &Value) -> Option<Self>;
}

/// Returns the setting under `key`, or `None` if it is not set.
pub fn get<T: Setting>(config: &Document, key: &str) -> Result<Option<T>, Violation> {
    let config = config.value();
    let value = &config[key];
    if value.is_null() {
        return Ok(None);
    }
    let Some(setting) = T::from_value(value) else {
        let message = format!("must be {}, not {value}", T::EXPECTED);
        return Err(Violation::new(format!("config.{key}"), message));
    };
    Ok(Some(setting))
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
        let mut map = Self::new();
        for (key, item) in value.as_object()? {
            map.insert(key.clone(), String::from_value(item)?);
        }
        Some(map)
    }
}

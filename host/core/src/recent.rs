//! Results that are worth keeping for a moment, and can always be worked out again.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::{Json, RayClusterSpec, Violation};

use crate::names::fingerprint;

// They are low because a parsed spec is far larger than its text: each container takes over 1 KiB, however empty.
const MAX_TEXTS: usize = 16;
const MAX_TEXT_BYTES: usize = 8 << 10;

/// What has been made of recent texts.
pub(crate) type Parsed<T> = Recent<Arc<T>, MAX_TEXTS>;

/// At most `MAX` values, each by a fingerprint of all that it rests on.
pub(crate) struct Recent<T, const MAX: usize>(Mutex<BTreeMap<u64, T>>);

impl<T, const MAX: usize> Default for Recent<T, MAX> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const MAX: usize> Recent<T, MAX> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

impl<T: Clone, const MAX: usize> Recent<T, MAX> {
    pub fn get(&self, key: u64) -> Option<T> {
        self.0.lock().get(&key).cloned()
    }

    pub fn insert(&self, key: u64, value: T) {
        let mut all = self.0.lock();
        if all.len() >= MAX {
            all.clear();
        }
        all.insert(key, value);
    }
}

impl<T> Parsed<T> {
    /// `parse` must make the same of the same text.
    pub fn get_or_parse<E>(&self, text: &str, parse: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let key = (text.len() <= MAX_TEXT_BYTES).then(|| fingerprint(&text));
        if let Some(known) = key.and_then(|key| self.get(key)) {
            return Ok(known);
        }
        let parsed = Arc::new(parse()?);
        key.inspect(|key| self.insert(*key, parsed.clone()));
        Ok(parsed)
    }
}

/// A cluster and its job read its spec at each of their reconciles, and the jobs of one pipeline have the same.
pub(crate) fn cluster_spec(spec: &Json, field: &str) -> Result<Arc<RayClusterSpec>, Violation> {
    static SPECS: Parsed<RayClusterSpec> = Parsed::new();
    SPECS.get_or_parse(spec.text(), || spec.parse(field))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_full_list_starts_afresh() {
        let recent = Recent::<u64, 2>::default();
        (1..=3).for_each(|key| recent.insert(key, key * 10));
        assert_eq!([1, 2, 3].map(|key| recent.get(key)), [None, None, Some(30)]);
    }

    #[test]
    fn a_text_is_parsed_once_unless_it_is_long() {
        let (parsed, long, mut calls) = (Parsed::new(), "a".repeat(MAX_TEXT_BYTES + 1), 0..);
        let results =
            ["a", "b", "a", &long, &long].map(|text| *parsed.get_or_parse(text, || calls.next().ok_or(())).unwrap());
        assert_eq!(results, [0, 1, 0, 2, 3]);
    }

    #[test]
    fn each_spec_is_read_as_itself_whatever_was_read_before() {
        for version in ["2.1", "2.2", "2.1"] {
            let spec = RayClusterSpec {
                ray_version: version.to_owned(),
                ..RayClusterSpec::default()
            };
            assert_eq!(*cluster_spec(&Json::of(&spec), "spec").unwrap(), spec);
        }
        for field in ["spec", "spec.rayClusterSpec"] {
            let violation = cluster_spec(&Json::of(&json!({"rayVersion": 2})), field).unwrap_err();
            assert_eq!(violation.field, format!("{field}.rayVersion"));
        }
    }
}

//! An object's labels or annotations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

pub type StringMap = BTreeMap<String, String>;

/// A map of strings, packed into one string. Each cached object has two, and as trees they are three times the size.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(from = "StringMap")]
pub struct Tags {
    /// Each key and then its value, with nothing between them.
    text: Box<str>,
    /// The entries, sorted by key.
    entries: Box<[Entry]>,
}

/// Where one key and its value lie in the text. Nothing that we read comes near the 4 GiB that these can address.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Entry {
    key_start: u32,
    value_start: u32,
    end: u32,
}

impl Tags {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.entries.binary_search_by_key(&key, |entry| self.key(entry)).ok()?;
        Some(self.value(&self.entries[index]))
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (self.key(entry), self.value(entry)))
    }

    pub fn to_map(&self) -> StringMap {
        self.iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    /// Unpacks the tags, lets `edit` change them, and packs them again. What `edit` returns is dropped, so that it can
    /// be a bare call such as `map.insert(..)`.
    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut StringMap) -> T) {
        let mut map = self.to_map();
        edit(&mut map);
        *self = map.into();
    }

    fn key(&self, entry: &Entry) -> &str {
        &self.text[entry.key_start as usize..entry.value_start as usize]
    }

    fn value(&self, entry: &Entry) -> &str {
        &self.text[entry.value_start as usize..entry.end as usize]
    }
}

impl From<StringMap> for Tags {
    fn from(map: StringMap) -> Self {
        let length = map.iter().map(|(key, value)| key.len() + value.len()).sum();
        let mut text = String::with_capacity(length);
        let mut entries = Vec::with_capacity(map.len());
        for (key, value) in &map {
            let key_start = text.len() as u32;
            text.push_str(key);
            let value_start = text.len() as u32;
            text.push_str(value);
            entries.push(Entry {
                key_start,
                value_start,
                end: text.len() as u32,
            });
        }
        Self {
            text: text.into(),
            entries: entries.into(),
        }
    }
}

impl Serialize for Tags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn tags_behave_as_the_map_that_they_were_made_from(
            map in prop::collection::btree_map("[aé\0]{0,3}", "(?s).{0,5}", 0..9),
            key in "[aé\0]{0,3}",
        ) {
            let tags: Tags = serde_json::from_value(json!(map)).unwrap();
            prop_assert_eq!(tags.get(&key), map.get(&key).map(String::as_str));
            prop_assert_eq!(json!(tags), json!(map));
            prop_assert_eq!(tags.to_map(), map);
        }
    }
}

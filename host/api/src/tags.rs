//! An object's labels or annotations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

pub type StringMap = BTreeMap<String, String>;

/// A map of strings, packed into one. Each cached object has two, and as trees they are three times the size.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(from = "StringMap")]
pub struct Tags {
    text: Box<str>,
    /// In the keys' order: where a key starts, where its value does, and where that ends.
    bounds: Box<[[u32; 3]]>,
}

impl Tags {
    pub fn get(&self, key: &str) -> Option<&str> {
        let place = self
            .bounds
            .binary_search_by_key(&key, |bounds| self.pair(bounds).0)
            .ok()?;
        Some(self.pair(&self.bounds[place]).1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bounds.iter().map(|bounds| self.pair(bounds))
    }

    pub fn to_map(&self) -> StringMap {
        self.iter()
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut StringMap) -> T) {
        let mut map = self.to_map();
        edit(&mut map);
        *self = map.into();
    }

    fn pair(&self, bounds: &[u32; 3]) -> (&str, &str) {
        let [key, value, end] = bounds.map(|offset| offset as usize);
        (&self.text[key..value], &self.text[value..end])
    }
}

impl From<StringMap> for Tags {
    fn from(map: StringMap) -> Self {
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        // Nothing that we read comes near 4 GiB.
        let mut append = |part: &str| {
            text.push_str(part);
            text.len() as u32
        };
        let bounds = map
            .iter()
            .map(|(key, value)| [append(""), append(key), append(value)])
            .collect();
        Self {
            text: text.into(),
            bounds,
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
        fn they_behave_as_the_map_did(map in prop::collection::btree_map("[aé\0]{0,3}", "(?s).{0,5}", 0..9), key in "[aé\0]{0,3}") {
            let tags: Tags = serde_json::from_value(json!(map)).unwrap();
            prop_assert_eq!(tags.get(&key), map.get(&key).map(String::as_str));
            prop_assert_eq!((json!(tags), tags.to_map()), (json!(map), map));
        }
    }
}

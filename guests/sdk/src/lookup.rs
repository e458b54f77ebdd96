//! Reading objects that a guest does not own. The SDKs of modes and of policies share this file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::document::Document;

/// A request to read objects of one kind. The guest must declare the kind, and the admin must grant it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lookup {
    api_version: String,
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

impl Lookup {
    /// Looks for the object with that name, in the workload's namespace.
    pub fn named(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::of_kind(api_version, kind)
        }
    }

    /// Looks for the objects that have all of these labels, in the workload's namespace.
    pub fn labelled(api_version: &str, kind: &str, labels: &[(&str, &str)]) -> Self {
        let labels = labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        Self {
            labels: labels.collect(),
            ..Self::of_kind(api_version, kind)
        }
    }

    /// Looks in another namespace.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = namespace.to_owned();
        self
    }

    fn of_kind(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            ..Self::default()
        }
    }

    /// Returns what this lookup has found, if it is among those that the host shows.
    pub(crate) fn result_in<'a>(&self, shown: &'a [Found]) -> Option<&'a [Document]> {
        let found = shown.iter().find(|found| found.lookup == *self)?;
        Some(&found.objects)
    }
}

/// A lookup that the host has made.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Found {
    #[serde(flatten)]
    lookup: Lookup,
    #[serde(default)]
    objects: Vec<Document>,
}

#[test]
fn a_lookup_that_finds_nothing_differs_from_one_that_was_not_made() {
    let shown = r#"[
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "objects": [{"metadata": {"name": "a"}}], "new": 1},
        {"apiVersion": "v1", "kind": "ConfigMap", "labels": {"team": "x"}, "objects": []}
    ]"#;
    let shown: Vec<Found> = serde_json::from_str(shown).unwrap();
    let named = Lookup::named("v1", "ConfigMap", "a");
    assert_eq!(named.result_in(&shown).unwrap()[0].name(), "a");
    assert!(named.in_namespace("other").result_in(&shown).is_none());
    let labelled = Lookup::labelled("v1", "ConfigMap", &[("team", "x")]);
    assert!(labelled.result_in(&shown).unwrap().is_empty());
}

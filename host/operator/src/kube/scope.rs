//! Which objects a list or a watch covers.

use rayprism_api::{Kind, Meta, StringMap, keys};

/// The objects of one kind that a list or a watch covers.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub kind: Kind,
    /// `None` stands for all namespaces. A list or a watch of a cluster-scoped kind ignores this.
    pub namespace: Option<String>,
    pub filter: Filter,
}

impl Scope {
    /// Returns whether the scope covers an object of its kind.
    pub fn contains(&self, object: &Meta) -> bool {
        let is_in_namespace = match &self.namespace {
            Some(namespace) => *namespace == object.namespace,
            None => true,
        };
        is_in_namespace && self.filter.matches(object)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    All,
    Named(String),
    HasLabel(&'static str),
    /// The objects that have all of these labels, which must be valid ones.
    Labels(StringMap),
    /// Only the metadata of each object, or of each object that has the label.
    Metadata {
        label: Option<&'static str>,
    },
    /// The objects that were made for a job, and are not part of a cluster.
    OfJob,
    /// The events about one object.
    Regarding {
        name: String,
        uid: String,
    },
}

impl Filter {
    fn matches(&self, object: &Meta) -> bool {
        let has_label = |key: &str| object.labels.contains_key(key);
        match self {
            Self::All => true,
            Self::Named(name) => *name == object.name,
            Self::HasLabel(key) => has_label(key),
            Self::Labels(labels) => labels.iter().all(|(key, value)| object.label(key) == Some(value)),
            Self::Metadata { label } => label.is_none_or(has_label),
            Self::OfJob => has_label(keys::ORIGIN_KIND) && !has_label(keys::CLUSTER),
            // An event's name is the name of its object, a dot and a suffix.
            Self::Regarding { name, .. } => object.name.rsplit_once('.').is_some_and(|(prefix, _)| prefix == name),
        }
    }

    /// Returns the name and value of the query parameter that makes the API server apply the filter.
    pub(super) fn selector(&self) -> Option<(&'static str, String)> {
        match self {
            Self::All | Self::Metadata { label: None } => None,
            Self::Named(name) => Some(("fieldSelector", format!("metadata.name={}", field_value(name)))),
            Self::Labels(labels) => {
                let terms: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
                Some(("labelSelector", terms.join(",")))
            }
            Self::Regarding { uid, .. } => Some(("fieldSelector", format!("involvedObject.uid={uid}"))),
            Self::HasLabel(key) | Self::Metadata { label: Some(key) } => Some(("labelSelector", (*key).to_owned())),
            Self::OfJob => Some(("labelSelector", format!("{},!{}", keys::ORIGIN_KIND, keys::CLUSTER))),
        }
    }
}

/// Escapes the characters that have a meaning in a field selector.
fn field_value(text: &str) -> String {
    text.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_term_to_its_selector() {
        let (_, selector) = Filter::Named(r"a\,type=b".to_owned()).selector().unwrap();
        assert_eq!(selector, r"metadata.name=a\\\,type\=b");
    }
}

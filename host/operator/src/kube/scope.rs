//! Which objects a list or a watch covers.

use rayprism_api::{Kind, Meta, keys};

/// The objects of one kind that a list or a watch covers.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub kind: Kind,
    /// `None` stands for all namespaces.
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
            Self::Named(name) => Some(("fieldSelector", format!("metadata.name={name}"))),
            Self::Regarding { uid, .. } => Some(("fieldSelector", format!("involvedObject.uid={uid}"))),
            Self::HasLabel(key) | Self::Metadata { label: Some(key) } => Some(("labelSelector", (*key).to_owned())),
            Self::OfJob => Some(("labelSelector", format!("{},!{}", keys::ORIGIN_KIND, keys::CLUSTER))),
        }
    }
}

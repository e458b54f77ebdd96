//! A guest's request to read objects, and what it finds.

use std::fmt;

use serde::Serialize;

use super::needs::Needs;
use crate::json::Json;
use crate::object::{Kind, Meta, StringMap};
use crate::text;
use crate::validate::Violation;

const MAX_LOOKUPS: usize = 16;
const MAX_LABELS: usize = 16;

#[apply(crate::sparse!)]
#[derive(Eq, PartialOrd, Ord, Hash)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub api_version: String,
    pub kind: String,
    /// The empty string stands for the workload's own namespace.
    pub namespace: String,
    pub name: String,
    pub labels: StringMap,
}

/// A lookup as the guest asked for it, with its result.
#[derive(Clone, Debug, PartialEq, Hash, Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub lookup: Lookup,
    pub objects: Vec<Json>,
}

impl Lookup {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }

    pub fn namespace_or<'a>(&'a self, own_namespace: &'a str) -> &'a str {
        if self.namespace.is_empty() {
            own_namespace
        } else {
            &self.namespace
        }
    }

    /// Returns whether the lookup finds an object of its kind. A cluster-scoped object is found from any namespace.
    pub fn finds(&self, object: &Meta) -> bool {
        let is_in_namespace = object.namespace.is_empty() || object.namespace == self.namespace;
        let has_name = self.name.is_empty() || object.name == self.name;
        let has_labels = self.labels.iter().all(|(key, value)| object.label(key) == Some(value));
        is_in_namespace && has_name && has_labels
    }

    /// Checks a guest's lookups against the limits, and against what it has declared.
    pub fn check_all(lookups: &[Self], needs: &Needs) -> Result<(), Violation> {
        if lookups.len() > MAX_LOOKUPS {
            let message = format!("there are {}, and may be {MAX_LOOKUPS}", lookups.len());
            return Err(Violation::new("lookups", message));
        }
        for (index, lookup) in lookups.iter().enumerate() {
            if let Err(message) = lookup.check(needs) {
                return Err(Violation::new(format!("lookups[{index}]"), message));
            }
        }
        Ok(())
    }

    /// A name or a label often comes from a job's author. One that no object can have is no fault, and finds nothing.
    fn check(&self, needs: &Needs) -> Result<(), String> {
        if !needs.looks_up.contains(&self.kind()) {
            return Err(format!("{} is not among the kinds that it declares", self.kind()));
        }
        if self.name.is_empty() == self.labels.is_empty() {
            return Err("it must have either a name or labels".to_owned());
        }
        if self.labels.len() > MAX_LABELS {
            return Err(format!("it may have {MAX_LABELS} labels"));
        }
        if !self.namespace.is_empty() && !text::is_dns_subdomain(&self.namespace) {
            return Err("its namespace is not a valid name".to_owned());
        }
        Ok(())
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind())?;
        if !self.name.is_empty() {
            write!(f, " {}", text::keep_start(&self.name, 253))?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in the namespace {}", self.namespace)?;
        }
        Ok(())
    }
}

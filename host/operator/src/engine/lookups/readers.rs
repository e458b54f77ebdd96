//! Which workloads have made which lookups.

use std::collections::{BTreeMap, BTreeSet};

use rayprism_api::supervision::Lookup;
use rayprism_api::{Kind, Meta, ObjectRef};

/// The lookups of each workload's latest decision, indexed both ways. Neither map holds an empty set.
#[derive(Default)]
pub(super) struct Readers {
    by_lookup: BTreeMap<Lookup, BTreeSet<ObjectRef>>,
    by_workload: BTreeMap<ObjectRef, BTreeSet<Lookup>>,
}

impl Readers {
    pub fn add(&mut self, workload: &ObjectRef, lookup: &Lookup) {
        let lookups = self.by_workload.entry(workload.clone()).or_default();
        if lookups.insert(lookup.clone()) {
            let readers = self.by_lookup.entry(lookup.clone()).or_default();
            readers.insert(workload.clone());
        }
    }

    /// Forgets those of the workload's lookups that are not in `kept`.
    pub fn keep_only(&mut self, workload: &ObjectRef, kept: &BTreeSet<Lookup>) {
        let Some(lookups) = self.by_workload.get_mut(workload) else {
            return;
        };
        for dropped in lookups.extract_if(.., |lookup| !kept.contains(lookup)) {
            let Some(readers) = self.by_lookup.get_mut(&dropped) else {
                continue;
            };
            readers.remove(workload);
            if readers.is_empty() {
                self.by_lookup.remove(&dropped);
            }
        }
        if lookups.is_empty() {
            self.by_workload.remove(workload);
        }
    }

    pub fn has_any(&self, lookup: &Lookup) -> bool {
        self.by_lookup.contains_key(lookup)
    }

    pub fn of(&self, lookup: &Lookup) -> impl Iterator<Item = &ObjectRef> {
        self.by_lookup.get(lookup).into_iter().flatten()
    }

    /// Returns the readers of each lookup that finds this object, which must have a namespace.
    pub fn finding(&self, kind: &Kind, object: &Meta) -> impl Iterator<Item = &ObjectRef> {
        // Lookups are sorted by their kind and their namespace first.
        let first_possible = Lookup {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            namespace: object.namespace.clone(),
            ..Lookup::default()
        };
        let is_nearby = |lookup: &Lookup| {
            lookup.api_version == kind.api_version && lookup.kind == kind.kind && lookup.namespace == object.namespace
        };
        self.by_lookup
            .range(first_possible..)
            .take_while(move |(lookup, _)| is_nearby(lookup))
            .filter(|(lookup, _)| lookup.finds(object))
            .flat_map(|(_, readers)| readers)
    }
}

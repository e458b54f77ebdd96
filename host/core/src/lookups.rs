//! Looking objects up for a guest, within what its admin has granted.

use std::sync::Arc;

use rayprism_api::guest::Fault;
use rayprism_api::supervision::{Found, Grants, Lookup};
use rayprism_api::{Json, Kind, Object};

/// Each round costs a call of the guest.
const MAX_ROUNDS: usize = 4;
const MAX_OBJECTS: usize = 256;
const MAX_BYTES: usize = 1 << 20;

/// The objects that a lookup finds, by name, or else why that cannot be known.
pub type LookupResult = Result<Vec<Arc<Object>>, String>;

/// Makes one lookup, whose namespace has been filled in.
pub type LookUp<'a> = &'a dyn Fn(&Lookup) -> LookupResult;

/// Stands in where there is nothing to look in.
pub fn no_lookups(_lookup: &Lookup) -> LookupResult {
    Err("there is no cluster to look in".to_owned())
}

/// Makes a lookup among objects that are at hand, such as those of a file.
pub fn look_up_among(objects: &[Arc<Object>], lookup: &Lookup) -> LookupResult {
    let kind = lookup.kind();
    let is_found = |object: &&Arc<Object>| object.kind == kind && lookup.finds(&object.metadata);
    let mut found: Vec<_> = objects.iter().filter(is_found).cloned().collect();
    found.sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
    Ok(found)
}

/// Looks objects up for one guest and one workload.
pub(crate) struct Finder<'a> {
    pub look_up: LookUp<'a>,
    pub grants: Grants<'a>,
    /// The workload's namespace.
    pub namespace: &'a str,
}

impl Finder<'_> {
    /// Calls `ask` until its answer needs no lookup that it was not shown, and returns that answer.
    ///
    /// `wanted` has the lookups to show first, and gets those of the answer. Kept from one decision to the next, it
    /// makes a single call enough.
    pub fn settle<T>(
        &self,
        wanted: &mut Vec<Lookup>,
        mut ask: impl FnMut(Vec<Found>) -> Result<T, Fault>,
        lookups_of: impl Fn(&T) -> &[Lookup],
    ) -> Result<T, Fault> {
        // After a fault `wanted` stays empty, so that a lookup which cannot be made is not held against a later answer.
        let mut shown = std::mem::take(wanted);
        for _ in 0..MAX_ROUNDS {
            let answer = ask(self.find_all(&shown)?)?;
            let needed = lookups_of(&answer);
            let missing: Vec<_> = needed
                .iter()
                .filter(|lookup| !shown.contains(lookup))
                .cloned()
                .collect();
            if missing.is_empty() {
                *wanted = needed.to_vec();
                return Ok(answer);
            }
            shown.extend(missing);
        }
        Err(Fault::BadAnswer(format!(
            "it still has new lookups after {MAX_ROUNDS} rounds"
        )))
    }

    pub fn find_all(&self, lookups: &[Lookup]) -> Result<Vec<Found>, Fault> {
        let mut all = Vec::new();
        let mut count = 0;
        let mut bytes = 0;
        for lookup in lookups {
            let mut objects = Vec::new();
            for object in self.find(lookup)? {
                let shown = shown(&object);
                count += 1;
                bytes += shown.text().len();
                if count > MAX_OBJECTS || bytes > MAX_BYTES {
                    return Err(Fault::BadAnswer(format!(
                        "with {lookup}, its lookups find more than {MAX_OBJECTS} objects or 1 MiB"
                    )));
                }
                objects.push(shown);
            }
            let lookup = lookup.clone();
            all.push(Found { lookup, objects });
        }
        Ok(all)
    }

    fn find(&self, lookup: &Lookup) -> Result<Vec<Arc<Object>>, Fault> {
        let located = Lookup {
            namespace: lookup.namespace_or(self.namespace).to_owned(),
            ..lookup.clone()
        };
        if !self.grants.allows(lookup, self.namespace) {
            return Err(Fault::BadAnswer(format!(
                "it looks up {located}, which spec.readableKinds does not allow"
            )));
        }
        (self.look_up)(&located).map_err(|error| Fault::Unavailable(format!("cannot look up {located}: {error}")))
    }
}

/// Returns an object as a guest may see it, wherever it has come from.
fn shown(object: &Object) -> Json {
    if [Kind::SECRET, Kind::JOB].contains(&object.kind) {
        Json::of(&object.clone().abridged())
    } else {
        Json::of(object)
    }
}

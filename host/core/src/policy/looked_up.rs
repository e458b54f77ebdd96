//! The lookups of a review. They are its only input besides the workload and the policies.

use std::cell::RefCell;

use rayprism_api::guest::Fault;
use rayprism_api::policy::{PolicyGuest, Subject};
use rayprism_api::supervision::Lookup;
use rayprism_api::{Json, Violation};
use serde_json::{Value, json};

use super::selection::Policy;
use crate::lookups::{Finder, LookUp, LookupResult};
use crate::names::fingerprint;

/// Each lookup that a review has made, with a fingerprint of what it found.
#[derive(Clone, Debug, Default)]
pub(super) struct LookedUp(Vec<(Lookup, u64)>);

impl LookedUp {
    /// Returns whether each lookup still finds the same. Making them again also keeps them watched.
    pub fn is_current(&self, look_up: LookUp) -> bool {
        self.0
            .iter()
            .all(|(lookup, found)| versions(&look_up(lookup)) == *found)
    }

    /// Asks the guest for its lookups, makes and notes them, and has it validate the subject with their results.
    pub fn validate(
        &mut self,
        (policy, guest): (&Policy, &dyn PolicyGuest),
        subject: &Subject,
        look_up: LookUp,
    ) -> Result<Vec<Violation>, Fault> {
        let lookups = guest.validation_lookups(subject)?;
        Lookup::check_all(&lookups, &guest.descriptor().extensions.needs).map_err(Fault::bad_answer)?;

        let noted = RefCell::new(&mut self.0);
        let look_up_and_note = |lookup: &Lookup| {
            let result = look_up(lookup);
            noted.borrow_mut().push((lookup.clone(), versions(&result)));
            result
        };
        let owner: Value = serde_json::from_str(&subject.owner).unwrap_or_default();
        let finder = Finder {
            look_up: &look_up_and_note,
            grants: policy.spec.grants(),
            namespace: owner["metadata"]["namespace"].as_str().unwrap_or_default(),
        };
        let mut extensions: Value = serde_json::from_str(&subject.extensions).unwrap_or_default();
        extensions["lookups"] = json!(finder.find_all(&lookups)?);
        let subject = Subject {
            extensions: Json::of(&extensions).text().into(),
            ..subject.clone()
        };
        Ok(guest.validate(&subject)?.value)
    }
}

fn versions(result: &LookupResult) -> u64 {
    let versions = result.as_ref().map(|objects| {
        let metadata = objects.iter().map(|object| &object.metadata);
        Vec::from_iter(metadata.map(|metadata| (&metadata.uid, &metadata.resource_version)))
    });
    fingerprint(&versions)
}

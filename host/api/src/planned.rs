//! The rules for the objects and the events that a guest asks for, whether it is a mode or a supervisor.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::guest::{Event, Identity};
use crate::json::Json;
use crate::keys;
use crate::object::{Kind, Meta};
use crate::text::{self, keep_start};
use crate::validate::Violation;

const MAX_EVENTS: usize = 16;
const MAX_WORD_BYTES: usize = 128;
/// The API server's limit on an event's note.
pub const MAX_EVENT_MESSAGE_BYTES: usize = 1024;
/// The fields of an object's metadata that a guest may set.
const OPEN_METADATA: [&str; 4] = ["name", "namespace", "labels", "annotations"];

/// What the annotation [`keys::PLANNED`] says of an object. A mode's object that lasts for an attempt, and is no
/// workload, has none. This is stored data: add only optional fields.
#[apply(crate::sparse!)]
pub struct PlannedBy {
    /// The RayPolicy whose guest asked for the object. It is empty if the job's mode did.
    pub policy: String,
    /// Whether the object outlives the attempt.
    pub is_lasting: bool,
    /// The attempt that a policy's object belongs to, unless it is lasting.
    pub attempt: u32,
    /// For a workload, how many guests' workloads lead to it, itself included.
    pub depth: u32,
}

impl PlannedBy {
    pub fn of(object: &Meta) -> Self {
        let annotation = object.annotation(keys::PLANNED);
        annotation
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Returns whether a supervisor has asked for the object, so that its owner's controller must leave it alone.
    pub fn is_supervisors(object: &Meta) -> bool {
        !Self::of(object).policy.is_empty()
    }
}

/// What a guest's objects are checked against.
pub struct ObjectRules<'a> {
    /// The workload's namespace.
    pub namespace: &'a str,
    /// The kinds that the guest's descriptor names.
    pub declared_kinds: &'a [Kind],
    /// The kinds that the admin allows.
    pub allowed_kinds: &'a [Kind],
    /// What messages call the guest: `mode` or `policy`.
    pub role: &'a str,
}

impl ObjectRules<'_> {
    /// Checks each object, and that no two have the same kind and name.
    pub fn check_all<'o>(&self, objects: impl Iterator<Item = &'o Json>) -> Result<(), Violation> {
        let mut seen = BTreeSet::new();
        for (index, object) in objects.enumerate() {
            let identity: Identity = serde_json::from_str(object.text())
                .map_err(|error| Violation::new(format!("object {index} is not a Kubernetes object"), error))?;
            let target = identity.kind().named("", &identity.metadata.name);
            self.check(object, &identity)
                .map_err(|violation| Violation::new(&target, violation))?;
            if !seen.insert(target.clone()) {
                return fail(format!("{target} appears twice"));
            }
        }
        Ok(())
    }

    fn check(&self, object: &Json, identity: &Identity) -> Result<(), Violation> {
        let kind = identity.kind();
        if !self.allowed_kinds.contains(&kind) {
            return fail(format!("{kind} is not among the {}'s allowedKinds", self.role));
        }
        if !self.declared_kinds.contains(&kind) {
            return fail(format!("{kind} is not among the kinds that `describe` names"));
        }
        if !text::is_dns_subdomain(&identity.metadata.name) {
            return fail("metadata.name is not a valid name");
        }
        let namespace = &identity.metadata.namespace;
        if !namespace.is_empty() && namespace != self.namespace {
            return fail(format!("it is in the namespace {namespace}, not the job's"));
        }
        check_hosts_metadata_is_untouched(object, identity)
    }
}

/// Fails if a label or an annotation is the host's, or the metadata has a field outside `OPEN_METADATA`. A workload may
/// have the settings that any author could give it.
fn check_hosts_metadata_is_untouched(object: &Json, identity: &Identity) -> Result<(), Violation> {
    let metadata = &identity.metadata;
    let is_setting = |key: &str| identity.kind().is_workload() && keys::is_setting(key);
    let labels = metadata.labels.iter();
    let annotations = metadata.annotations.iter().filter(|(key, _)| !is_setting(key));
    for (key, _) in labels.chain(annotations) {
        if key.starts_with(keys::HOST_PREFIX) {
            return fail(format!("{key} is the host's to set"));
        }
    }
    let object = object.value();
    let Some(fields) = object["metadata"].as_object() else {
        return fail("it is not an object, or nests too deeply");
    };
    for field in fields.keys() {
        if !OPEN_METADATA.contains(&field.as_str()) {
            return fail(format!("metadata.{field} is the host's to set"));
        }
    }
    Ok(())
}

/// Checks a guest's events, and cuts their messages to the length that Kubernetes takes.
pub fn prepare_events(events: &mut [Event]) -> Result<(), Violation> {
    if events.len() > MAX_EVENTS {
        return fail(format!("it has {} events, and may have {MAX_EVENTS}", events.len()));
    }
    for event in events {
        if !is_one_word(&event.reason) {
            return fail("an event's reason is not one word");
        }
        event.message = keep_start(&event.message, MAX_EVENT_MESSAGE_BYTES);
    }
    Ok(())
}

pub(crate) fn is_one_word(word: &str) -> bool {
    (1..=MAX_WORD_BYTES).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Fails a check with a violation that names no field.
pub fn fail(message: impl Display) -> Result<(), Violation> {
    Err(Violation::new("", message))
}

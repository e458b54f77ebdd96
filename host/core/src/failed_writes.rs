//! The writes that the API server has turned down, and when to try each again.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::ObjectRef;

use crate::backoff::Backoff;
use crate::cause::{Cause, CauseKind};
use crate::decision::Effect;

#[derive(Clone, Debug, PartialEq)]
pub struct FailedWrite {
    pub error: WriteError,
    pub cause: Cause,
    pub backoff: Backoff,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteError {
    /// The object is invalid, or too large.
    Invalid,
    /// Authorization, a quota or a webhook forbids the write.
    Forbidden,
    /// Another object has the name. This is the kind of its controller, or the empty string if it has none.
    NameTaken(String),
    /// The server or a webhook is failing, which may pass by itself.
    Unavailable,
}

impl FailedWrite {
    pub fn is_name_taken(&self) -> bool {
        matches!(self.error, WriteError::NameTaken(_))
    }
}

/// The latest failure for each object. The Pods of one group count as one object, under the prefix of their names.
#[derive(Clone, Debug, Default)]
pub struct FailedWrites(BTreeMap<(Verb, ObjectRef), FailedWrite>);

/// An object that cannot be changed may still be deleted, and the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Write,
    Delete,
}

impl FailedWrites {
    /// Records that `effect` has failed with `message`, and lengthens its backoff.
    pub fn record_failure(&mut self, effect: &Effect, error: WriteError, mut message: String, now: Timestamp) {
        let Some((verb, object)) = key_of(effect) else { return };
        if let Some(target) = effect.written() {
            // The message may quote a Pod's generated name, which must not make each try read as a new cause.
            message = message.replace(&target.name, &object.name);
        }
        let kind = match error {
            WriteError::NameTaken(_) => CauseKind::NameTaken,
            _ => CauseKind::in_api_message(&message).unwrap_or(CauseKind::ApiError),
        };
        let key = (verb, object);
        let mut backoff = self.0.get(&key).map(|earlier| earlier.backoff).unwrap_or_default();
        backoff.fail(now);
        self.0.insert(
            key,
            FailedWrite {
                error,
                cause: kind.because(message),
                backoff,
            },
        );
    }

    pub fn record_success(&mut self, effect: &Effect) {
        if !self.0.is_empty()
            && let Some(key) = key_of(effect)
        {
            self.0.remove(&key);
        }
    }

    /// Forgets the failures of objects that will not be written again.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&ObjectRef) -> bool) {
        self.0.retain(|(_, target), _| is_wanted(target));
    }

    /// Returns the failure that is recorded for the same object as `effect`, even if its backoff is over. A creation,
    /// an apply and a patch share one record, and deletions have another.
    pub fn of(&self, effect: &Effect) -> Option<&FailedWrite> {
        // Most resources have no failure, and a key costs several allocations.
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&key_of(effect)?)
    }

    /// Returns how the last creation or change of `target` failed, if it did.
    pub(crate) fn of_write(&self, target: &ObjectRef) -> Option<&FailedWrite> {
        self.0.get(&(Verb::Write, target.clone()))
    }

    pub(crate) fn of_deletion(&self, target: &ObjectRef) -> Option<&FailedWrite> {
        self.0.get(&(Verb::Delete, target.clone()))
    }
}

/// Returns the key under which a failure of `effect` is recorded, if it can have one. A creation counts under its
/// `generateName` if it has one, so that the Pods of a group share one backoff.
fn key_of(effect: &Effect) -> Option<(Verb, ObjectRef)> {
    match effect {
        Effect::Create(draft) => {
            let target = &draft.target;
            let name = draft.body["metadata"]["generateName"].as_str().unwrap_or(&target.name);
            Some((Verb::Write, target.kind.named(&target.namespace, name)))
        }
        Effect::Apply(draft) | Effect::Patch(draft) => Some((Verb::Write, draft.target.clone())),
        Effect::ConfirmInputs { cluster, .. } => Some((Verb::Write, cluster.clone())),
        Effect::Delete { target, .. } | Effect::DeleteUnchanged { target, .. } => Some((Verb::Delete, target.clone())),
        Effect::ConfirmAbsent(_) | Effect::Event(_) => None,
    }
}

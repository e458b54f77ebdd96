//! The writes that the API server has turned down, and when to try each again.

use std::collections::BTreeMap;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};
use rayprism_api::{Kind, ObjectRef};

use crate::decision::{Effect, after};

/// A delay that doubles with each failure, from one second to one minute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl Backoff {
    pub fn fail(&mut self, now: Timestamp) {
        // A decision draws no random numbers, hence the seed.
        let mut delays = ExponentialBuilder::new()
            .with_jitter_seed(0)
            .without_max_times()
            .build();
        let millis = delays
            .nth(self.failures.min(8) as usize)
            .unwrap_or_default()
            .as_millis() as i64;
        // Up to a quarter more, by the clock's low digits, so that jobs which failed together spread out.
        let jitter = i64::from(now.subsec_microsecond()) % (millis / 4);
        self.retry_at = after(now, SignedDuration::from_millis(millis + jitter));
        self.failures = self.failures.saturating_add(1);
    }
}

/// A write that the API server turned down.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub message: String,
    pub cause: RefusalCause,
    pub backoff: Backoff,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RefusalCause {
    /// The object is invalid, or too large.
    Invalid,
    /// Authorization, a quota or a webhook forbids it.
    Forbidden,
    /// The name is taken. This is the kind of the holder's controller, or the empty string if it has none.
    NameTaken(String),
    /// The server, or a webhook, is failing. That may pass by itself.
    Unavailable,
}

impl Refusal {
    pub fn is_name_taken(&self) -> bool {
        matches!(self.cause, RefusalCause::NameTaken(_))
    }
}

/// By object. The Pods of one group count as one, under the name that they begin with.
#[derive(Clone, Debug, Default)]
pub struct Refusals(BTreeMap<(Verb, ObjectRef), Refusal>);

/// An object that cannot be changed may yet be deleted, and the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verb {
    Write,
    Delete,
}

impl Refusals {
    fn subject(effect: &Effect) -> Option<(Verb, ObjectRef)> {
        if let Effect::ReadPodRefusal { job, .. } = effect {
            return Some((Verb::Write, Kind::POD.named(&job.namespace, &format!("{}-", job.name))));
        } else if let Effect::ReadMountFailure { pod, .. } = effect {
            return Some((Verb::Write, pod.clone()));
        } else if let Effect::ConfirmInputs { cluster, .. } = effect {
            return Some((Verb::Write, cluster.clone()));
        }
        let target = effect.written()?;
        let (verb, prefix) = match effect {
            Effect::Create(draft) => (Verb::Write, draft.body["metadata"]["generateName"].as_str()),
            Effect::Delete { .. } | Effect::DeleteUnchanged { .. } => (Verb::Delete, None),
            _ => (Verb::Write, None),
        };
        Some((
            verb,
            target.kind.named(&target.namespace, prefix.unwrap_or(&target.name)),
        ))
    }

    pub fn refuse(&mut self, effect: &Effect, message: String, cause: RefusalCause, now: Timestamp) {
        let Some(subject) = Self::subject(effect) else { return };
        let mut backoff = self.0.get(&subject).map(|earlier| earlier.backoff).unwrap_or_default();
        backoff.fail(now);
        // The API server's message may quote a Pod's name, which must not make each retry read as a new cause.
        let message = effect
            .written()
            .map_or(message.clone(), |target| message.replace(&target.name, &subject.1.name));
        self.0.insert(
            subject,
            Refusal {
                message,
                cause,
                backoff,
            },
        );
    }

    pub fn accept(&mut self, effect: &Effect) {
        if !self.0.is_empty() {
            Self::subject(effect).map(|subject| self.0.remove(&subject));
        }
    }

    /// Forgets the refusals of objects that will not be written again.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&ObjectRef) -> bool) {
        self.0.retain(|(_, target), _| is_wanted(target));
    }

    pub fn of(&self, effect: &Effect) -> Option<&Refusal> {
        if self.0.is_empty() {
            None
        } else {
            self.0.get(&Self::subject(effect)?)
        }
    }

    /// Of a creation or a change.
    pub(crate) fn get(&self, target: &ObjectRef) -> Option<&Refusal> {
        if self.0.is_empty() {
            None
        } else {
            self.0.get(&(Verb::Write, target.clone()))
        }
    }

    pub(crate) fn of_deletion(&self, target: ObjectRef) -> Option<&Refusal> {
        self.0.get(&(Verb::Delete, target))
    }
}

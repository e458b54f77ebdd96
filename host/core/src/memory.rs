//! What one pass tells the next. A restart loses it, so it may pace and explain, but nothing's safety rests on it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::Event;
use rayprism_api::object::ObjectRef;

use crate::effect::{Decision, Effect, after};

/// A delay that doubles with each failure, from one second to one minute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl Backoff {
    pub fn fail(&mut self, now: Timestamp) {
        let millis = (1000 << self.failures.min(6)).min(60_000);
        // Up to a quarter more, by the clock's low digits, so that jobs which failed together spread out.
        let jitter = i64::from(now.subsec_microsecond()) % (millis / 4);
        self.retry_at = after(now, SignedDuration::from_millis(millis + jitter));
        self.failures = self.failures.saturating_add(1);
    }
}

/// A write that the API server turned down for a reason that will not pass by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub message: String,
    /// If the name is taken: the kind of the holder's controller, or the empty string if it has none.
    pub held_by: Option<String>,
    pub backoff: Backoff,
    /// Whether it was a deletion that failed.
    pub deleting: bool,
}

/// By object. The Pods of one group count as one, under the name that they begin with.
#[derive(Clone, Debug, Default)]
pub struct Refusals(BTreeMap<ObjectRef, Refusal>);

impl Refusals {
    fn subject(effect: &Effect) -> Option<ObjectRef> {
        let target = effect.written()?;
        let prefix = match effect {
            Effect::Create(draft) => draft.body["metadata"]["generateName"].as_str(),
            _ => None,
        };
        Some(target.kind.named(&target.namespace, prefix.unwrap_or(&target.name)))
    }

    pub fn refuse(&mut self, effect: &Effect, message: String, held_by: Option<String>, now: Timestamp) {
        let Some(subject) = Self::subject(effect) else { return };
        let mut backoff = self.0.get(&subject).map(|earlier| earlier.backoff).unwrap_or_default();
        backoff.fail(now);
        // The API server's message may quote a Pod's name, which must not make each retry read as news.
        let message = effect.written().map_or(message.clone(), |target| message.replace(&target.name, &subject.name));
        self.0
            .insert(subject, Refusal { message, held_by, backoff, deleting: matches!(effect, Effect::Delete { .. }) });
    }

    pub fn accept(&mut self, effect: &Effect) {
        if !self.0.is_empty() {
            Self::subject(effect).map(|subject| self.0.remove(&subject));
        }
    }

    pub fn of(&self, effect: &Effect) -> Option<&Refusal> {
        if self.0.is_empty() { None } else { self.0.get(&Self::subject(effect)?) }
    }

    pub(crate) fn get(&self, target: &ObjectRef) -> Option<&Refusal> {
        self.0.get(target)
    }

    /// Adds `effect` to the decision, unless it was refused too recently. Then returns that refusal.
    pub(crate) fn attempt<S>(&self, effect: Effect, decision: &mut Decision<S>, now: Timestamp) -> Result<(), Refusal> {
        match self.of(&effect) {
            Some(refusal) if !decision.is_due(refusal.backoff.retry_at, now) => Err(refusal.clone()),
            _ => {
                decision.push(effect);
                Ok(())
            }
        }
    }
}

/// Events about a state of affairs, which are recorded when it begins and not on every pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notices(Vec<u64>);

impl Notices {
    const REMEMBERED: usize = 32;

    pub fn raise<S>(&mut self, event: Event, decision: &mut Decision<S>) {
        let fingerprint = fingerprint(&event);
        if !self.0.contains(&fingerprint) {
            self.0.insert(0, fingerprint);
            self.0.truncate(Self::REMEMBERED);
            decision.push(Effect::Event(event));
        }
    }
}

/// Holds back small changes of status for a moment. Each write costs the API server about 9 ms, and while Pods
/// start, the next change is rarely far behind.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Debounce(Option<Timestamp>);

impl Debounce {
    const DELAY: SignedDuration = SignedDuration::from_secs(2);

    pub fn offer<S>(&mut self, status: S, change: Change, decision: &mut Decision<S>, now: Timestamp) {
        let write = match change {
            Change::None => false,
            Change::Minor => decision.is_due(after(*self.0.get_or_insert(now), Self::DELAY), now),
            Change::Major => true,
        };
        if write || change == Change::None {
            self.0 = None;
        }
        decision.status = write.then_some(status);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    None,
    Minor,
    Major,
}

/// Stable only within one run of the program.
pub(crate) fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

//! Collecting a decision's effects, with the pacing that every kind needs.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::ObjectRef;
use rayprism_api::guest::Event;
use rayprism_api::text::without_escapes;

use crate::decision::{Decision, Draft, Effect, after};
use crate::names::fingerprint;
use crate::refusals::{Refusal, Refusals};

const REMEMBERED_WARNINGS: usize = 32;
/// Each write of a status costs the API server about 9 ms, and while Pods start, the next change is rarely far behind.
const MINOR_CHANGE_DELAY: SignedDuration = SignedDuration::from_secs(2);
const PROGRESS_DELAY: SignedDuration = SignedDuration::from_secs(5);

/// What one decision tells the next, so that it does not repeat itself. A restart loses it, which costs only writes.
#[derive(Clone, Debug, Default)]
pub struct Pacing {
    pub refusals: Refusals,
    /// Fingerprints of the latest events that describe a lasting state.
    reported: Vec<u64>,
    /// Since when a minor change of status has been held back.
    held_since: Option<Timestamp>,
}

impl Pacing {
    /// These effects were decided, but not carried out. Any event among them may therefore be reported again.
    pub fn abandon(&mut self, effects: &[Effect]) {
        for effect in effects {
            if let Effect::Event(event) = effect {
                let lost = fingerprint(event);
                self.reported.retain(|reported| *reported != lost);
            }
        }
    }
}

/// How a new status differs from the stored one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    None,
    /// Nobody acts on it.
    Progress,
    Minor,
    Major,
}

pub(crate) struct Actions {
    now: Timestamp,
    pacing: Pacing,
    pub effects: Vec<Effect>,
    wake_at: Option<Timestamp>,
}

impl Actions {
    pub fn new(now: Timestamp, pacing: Pacing) -> Self {
        Self {
            now,
            pacing,
            effects: Vec::new(),
            wake_at: None,
        }
    }

    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If not, asks for another reconcile when it has.
    pub fn elapsed_or_requeue(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        self.now >= time
    }

    /// Whether an effect so far changes that object.
    pub fn writes(&self, target: &ObjectRef) -> bool {
        self.effects.iter().any(|effect| effect.written() == Some(target))
    }

    /// Takes back the effects so far that are not to be kept.
    pub fn retain(&mut self, keep: impl FnMut(&Effect) -> bool) {
        let (kept, dropped): (Vec<_>, Vec<_>) = std::mem::take(&mut self.effects).into_iter().partition(keep);
        self.effects = kept;
        self.pacing.abandon(&dropped);
    }

    pub fn confirm_absent(&mut self, target: ObjectRef) {
        self.effects.push(Effect::ConfirmAbsent(target));
    }

    pub fn report(&mut self, reason: &str, message: impl Into<String>) {
        self.effects.push(Effect::Event(Event::normal(reason, message)));
    }

    /// For an event about a lasting state, which is recorded when that begins and not on every reconcile.
    pub fn report_once(&mut self, mut event: Event) {
        event.message = without_escapes(&event.message);
        let (fingerprint, reported) = (fingerprint(&event), &mut self.pacing.reported);
        if !reported.contains(&fingerprint) {
            reported.insert(0, fingerprint);
            reported.truncate(REMEMBERED_WARNINGS);
            self.effects.push(Effect::Event(event));
        }
    }

    pub fn warn(&mut self, reason: &str, message: impl Into<String>) {
        self.report_once(Event::warning(reason, message));
    }

    /// Adds `effect`, unless it was refused too recently. Then returns that refusal.
    pub fn attempt(&mut self, effect: Effect) -> Result<(), Refusal> {
        match self.pacing.refusals.of(&effect).cloned() {
            Some(refusal) if !self.elapsed_or_requeue(refusal.backoff.retry_at) => Err(refusal),
            _ => {
                self.effects.push(effect);
                Ok(())
            }
        }
    }

    /// Attempts `effect`, with an event of the first reason, or a warning of the second. Returns why it was refused.
    pub fn write(&mut self, effect: Effect, [done, failed]: [&str; 2], message: String) -> Option<String> {
        let refusal = self.attempt(effect).err().map(|refusal| refusal.message);
        match &refusal {
            None => self.report(done, message),
            Some(cause) => self.warn(failed, cause),
        }
        refusal
    }

    // In these three, `noun` completes the event's reason, as in KubeRay's `CreatedService`.

    pub fn create(&mut self, draft: Draft, noun: &str) -> Option<String> {
        self.write_as("Create", Effect::Create(draft), noun)
    }

    pub fn update(&mut self, effect: Effect, noun: &str) -> Option<String> {
        self.write_as("Update", effect, noun)
    }

    pub fn delete(&mut self, effect: Effect, noun: &str) -> Option<String> {
        self.write_as("Delete", effect, noun)
    }

    fn write_as(&mut self, verb: &str, effect: Effect, noun: &str) -> Option<String> {
        let message = effect
            .written()
            .map(|target| format!("{verb}d {target}"))
            .unwrap_or_default();
        self.write(
            effect,
            [&format!("{verb}d{noun}"), &format!("FailedTo{verb}{noun}")],
            message,
        )
    }

    /// `status` is `None` where it may not be written at all.
    pub fn finish<Status>(mut self, status: Option<(Status, Change)>) -> (Decision<Status>, Pacing) {
        let status = status.and_then(|(status, change)| {
            let held_since = self.pacing.held_since.take().unwrap_or(self.now);
            let is_held = match change {
                Change::Progress => !self.elapsed_or_requeue(after(held_since, PROGRESS_DELAY)),
                Change::Minor => !self.elapsed_or_requeue(after(held_since, MINOR_CHANGE_DELAY)),
                Change::None | Change::Major => false,
            };
            self.pacing.held_since = is_held.then_some(held_since);
            (change != Change::None && !is_held).then_some(status)
        });
        (
            Decision {
                effects: self.effects,
                status,
                wake_at: self.wake_at,
            },
            self.pacing,
        )
    }
}

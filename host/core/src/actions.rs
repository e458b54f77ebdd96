//! Collecting a decision's effects, with the pacing that every kind needs.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::ObjectRef;
use rayprism_api::guest::Event;
use rayprism_api::text::without_escapes;

use crate::cause::Cause;
use crate::decision::{Decision, Draft, Effect};
use crate::failed_writes::{FailedWrite, FailedWrites, WriteError};
use crate::names::fingerprint;
use crate::time::after;

const REMEMBERED_EVENTS: usize = 32;
/// Each write of a status costs the API server about 9 ms, and while Pods start, the next change is rarely far behind.
const MINOR_CHANGE_DELAY: SignedDuration = SignedDuration::from_secs(2);
const PROGRESS_DELAY: SignedDuration = SignedDuration::from_secs(5);

/// What one decision tells the next, so that it does not repeat itself. A restart loses it, which costs only writes.
#[derive(Clone, Debug, Default)]
pub struct Pacing {
    pub failed_writes: FailedWrites,
    /// The fingerprints of the latest events that describe a lasting state.
    reported: Vec<u64>,
    /// Since when a small change of status has been held back.
    pub(crate) held_since: Option<Timestamp>,
    /// For each of a guest's objects that has been applied, a fingerprint of the object as it was before.
    applied: BTreeMap<ObjectRef, u64>,
}

impl Pacing {
    /// Notes that these effects were decided but not carried out, so that they are not taken for done.
    pub fn abandon(&mut self, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::Event(event) => {
                    let lost = fingerprint(event);
                    self.reported.retain(|reported| *reported != lost);
                }
                Effect::Apply(draft) => _ = self.applied.remove(&draft.target),
                _ => {}
            }
        }
    }
}

/// How a new status differs from the stored one, which decides how soon it is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    None,
    /// The resource is still starting, and nobody acts on the change. It is held back for `PROGRESS_DELAY`.
    Progress,
    /// The change is held back for `MINOR_CHANGE_DELAY`.
    Minor,
    /// The change is written at once.
    Major,
}

/// The reasons of the event that a write gets, and of the warning that it gets if it fails.
#[derive(Clone, Copy)]
pub(crate) struct EventReasons<'a> {
    pub done: &'a str,
    pub failed: &'a str,
}

/// The effects and the wake-up of a decision that is being made.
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

    /// Asks for another reconcile at `time` or earlier.
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Returns whether `time` has come. If it has not, this asks for another reconcile then.
    pub fn elapsed_or_requeue(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        self.now >= time
    }

    /// Returns whether an effect so far changes `target`.
    pub fn writes(&self, target: &ObjectRef) -> bool {
        self.effects.iter().any(|effect| effect.written() == Some(target))
    }

    /// Returns whether an effect so far changes any object.
    pub fn writes_objects(&self) -> bool {
        self.effects.iter().any(|effect| effect.written().is_some())
    }

    /// Takes back the effects so far that `keep` does not accept.
    pub fn retain(&mut self, keep: impl FnMut(&Effect) -> bool) {
        let (kept, dropped): (Vec<_>, Vec<_>) = std::mem::take(&mut self.effects).into_iter().partition(keep);
        self.effects = kept;
        self.pacing.abandon(&dropped);
    }

    /// Returns why the API server has turned down the last write of `target`, if it has. A guest may give up on an
    /// object that is refused, so a server that is only restarting does not count.
    pub fn refusal_of(&self, target: &ObjectRef) -> Option<String> {
        let failure = self.pacing.failed_writes.of_write(target)?;
        (failure.error != WriteError::Unavailable).then(|| failure.cause.message.clone())
    }

    /// Notes that an effect applies a draft to the object with this fingerprint.
    pub fn note_applied(&mut self, target: ObjectRef, fingerprint: u64) {
        self.pacing.applied.insert(target, fingerprint);
    }

    /// Returns whether a draft has been applied to the object with this fingerprint, and that write has not failed.
    pub fn has_applied(&self, target: &ObjectRef, fingerprint: u64) -> bool {
        self.pacing.applied.get(target) == Some(&fingerprint) && self.pacing.failed_writes.of_write(target).is_none()
    }

    pub fn confirm_absent(&mut self, target: ObjectRef) {
        self.effects.push(Effect::ConfirmAbsent(target));
    }

    /// Records a normal event.
    pub fn report(&mut self, reason: &str, message: impl Into<String>) {
        self.effects.push(Effect::Event(Event::normal(reason, message)));
    }

    /// Records an event, unless an equal one is among the last `REMEMBERED_EVENTS` that were recorded here. So a
    /// lasting state is reported when it begins, and not on every reconcile. Terminal escapes are removed from the
    /// message.
    pub fn report_once(&mut self, mut event: Event) {
        event.message = without_escapes(&event.message);
        let fingerprint = fingerprint(&event);
        let reported = &mut self.pacing.reported;
        if !reported.contains(&fingerprint) {
            reported.insert(0, fingerprint);
            reported.truncate(REMEMBERED_EVENTS);
            self.effects.push(Effect::Event(event));
        }
    }

    /// Records a warning, once.
    pub fn warn(&mut self, reason: &str, message: impl Into<String>) {
        self.report_once(Event::warning(reason, message));
    }

    /// Adds `effect` to the decision. `Ok` means only that, since effects are carried out later.
    ///
    /// If an earlier write of this kind to the same object has failed and its backoff still runs, this adds nothing. It
    /// asks for a reconcile at the end of the backoff, and returns that earlier failure.
    pub fn attempt(&mut self, effect: Effect) -> Result<(), FailedWrite> {
        if let Some(failure) = self.pacing.failed_writes.of(&effect).cloned()
            && !self.elapsed_or_requeue(failure.backoff.retry_at)
        {
            return Err(failure);
        }
        self.effects.push(effect);
        Ok(())
    }

    /// Calls `attempt` for a write without which the other effects must not happen, and puts it before them. Only the
    /// checks for absent objects come earlier, since all else rests on those.
    pub fn attempt_first(&mut self, effect: Effect) -> Result<(), FailedWrite> {
        let checks = self.put_checks_first();
        self.attempt(effect)?;
        self.effects[checks..].rotate_right(1);
        Ok(())
    }

    /// Moves the checks for absent objects before the other effects, and returns how many there are.
    pub fn put_checks_first(&mut self) -> usize {
        let is_check = |effect: &Effect| matches!(effect, Effect::ConfirmAbsent(_));
        self.effects.sort_by_key(|effect| !is_check(effect));
        self.effects.partition_point(is_check)
    }

    /// Calls `attempt`, and records an event with `message` if the effect was added. Otherwise this warns of the
    /// earlier failure that holds it back, and returns its cause.
    pub fn write(&mut self, effect: Effect, reasons: EventReasons, message: String) -> Result<(), Cause> {
        if let Err(failure) = self.attempt(effect) {
            self.warn(reasons.failed, &failure.cause.message);
            return Err(failure.cause);
        }
        self.report(reasons.done, message);
        Ok(())
    }

    // In the next three, `noun` completes the event's reason, as in KubeRay's `CreatedService`.

    pub fn create(&mut self, draft: Draft, noun: &str) -> Result<(), Cause> {
        self.write_as("Create", Effect::Create(draft), noun)
    }

    pub fn update(&mut self, effect: Effect, noun: &str) -> Result<(), Cause> {
        self.write_as("Update", effect, noun)
    }

    pub fn delete(&mut self, effect: Effect, noun: &str) -> Result<(), Cause> {
        self.write_as("Delete", effect, noun)
    }

    /// Calls `write` with reasons such as `CreatedService` and `FailedToCreateService`. `verb` must end in an e.
    fn write_as(&mut self, verb: &str, effect: Effect, noun: &str) -> Result<(), Cause> {
        let message = effect
            .written()
            .map(|target| format!("{verb}d {target}"))
            .unwrap_or_default();
        let reasons = EventReasons {
            done: &format!("{verb}d{noun}"),
            failed: &format!("FailedTo{verb}{noun}"),
        };
        self.write(effect, reasons, message)
    }

    /// Completes the decision, and returns it with the pacing for the next. The decision has the status only if its
    /// write is due. `status` is `None` if the status may not be written at all.
    pub fn finish<Status>(mut self, status: Option<(Status, Change)>) -> (Decision<Status>, Pacing) {
        let status = match status {
            Some((status, change)) if self.is_write_due(change) => Some(status),
            _ => None,
        };
        (
            Decision {
                effects: self.effects,
                status,
                wake_at: self.wake_at,
            },
            self.pacing,
        )
    }

    /// Returns whether a change of status is written now. A small change is held back, for a delay that counts from the
    /// first change that was held. Meanwhile this remembers that time, and asks for a reconcile at the end.
    fn is_write_due(&mut self, change: Change) -> bool {
        let held_since = self.pacing.held_since.take().unwrap_or(self.now);
        let delay = match change {
            Change::None => return false,
            Change::Major => return true,
            Change::Minor => MINOR_CHANGE_DELAY,
            Change::Progress => PROGRESS_DELAY,
        };
        let is_due = self.elapsed_or_requeue(after(held_since, delay));
        if !is_due {
            self.pacing.held_since = Some(held_since);
        }
        is_due
    }
}

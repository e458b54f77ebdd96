//! How each revision of a mode has fared, and when a canary has fared badly enough to stop.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::Kind;
use rayprism_api::guest::Fault;
use rayprism_api::text::keep_start;

use crate::engine::Wakeups;

/// Fewer could all be one job's own fault.
const FEWEST_FAILURES: u32 = 3;
/// Standard errors. The rates are compared again after each attempt, so the usual two would often be met by chance.
const CLEARLY: f64 = 3.0;

/// Since this operator began to lead.
pub(crate) struct Outcomes {
    wakeups: Arc<Wakeups>,
    /// By the SubmissionMode's name and the revision.
    counts: Mutex<BTreeMap<(String, String), Counts>>,
}

#[derive(Clone, Default)]
struct Counts {
    ended: u32,
    failed: u32,
    first_fault: Option<String>,
}

impl Outcomes {
    pub fn new(wakeups: Arc<Wakeups>) -> Self {
        Self {
            wakeups,
            counts: Mutex::default(),
        }
    }

    /// Counts just these revisions of the SubmissionMode from now on. One that is new to it starts from nothing.
    pub(super) fn follow<'a>(&self, owner: &str, revisions: impl IntoIterator<Item = &'a str>) {
        let mut counts = self.counts.lock();
        let mut earlier: BTreeMap<_, _> = counts.extract_if(.., |(it, _), _| it == owner).collect();
        for key in revisions
            .into_iter()
            .map(|revision| (owner.to_owned(), revision.to_owned()))
        {
            counts
                .entry(key.clone())
                .or_insert(earlier.remove(&key).unwrap_or_default());
        }
    }

    pub fn reset(&self, owner: &str, revision: &str) {
        self.update(owner, revision, |counts| *counts = Counts::default());
    }

    pub fn note_attempt(&self, owner: &str, revision: &str, has_failed: bool) {
        self.update(owner, revision, |it| {
            (it.ended, it.failed) = (it.ended.saturating_add(1), it.failed.saturating_add(has_failed.into()))
        });
    }

    pub(super) fn note_fault(&self, owner: &str, revision: &str, fault: &Fault) {
        self.update(owner, revision, |counts| {
            _ = counts
                .first_fault
                .get_or_insert_with(|| keep_start(&fault.to_string(), 500))
        });
    }

    fn update(&self, owner: &str, revision: &str, update: impl FnOnce(&mut Counts)) {
        if self
            .counts
            .lock()
            .get_mut(&(owner.to_owned(), revision.to_owned()))
            .map(update)
            .is_some()
        {
            self.wakeups.wake(Kind::SUBMISSION_MODE.named("", owner));
        }
    }

    /// The reason and the message with which the canary must stop, if it must.
    pub fn objection(&self, owner: &str, canary: &str, stable: &str) -> Option<(&'static str, String)> {
        let counts = |revision: &str| {
            self.counts
                .lock()
                .get(&(owner.to_owned(), revision.to_owned()))
                .cloned()
                .unwrap_or_default()
        };
        let (canary, stable) = (counts(canary), counts(stable));
        let rates = || {
            let Counts { ended, failed, .. } = canary;
            format!(
                "{failed} of its {ended} attempts have failed, against {} of the stable revision's {}",
                stable.failed, stable.ended
            )
        };
        let fault = canary.first_fault.clone().map(|fault| ("GuestFaulted", fault));
        fault.or_else(|| fails_clearly_more(&canary, &stable).then(|| ("FailsMoreOften", rates())))
    }
}

/// A one-sided test of two proportions.
fn fails_clearly_more(canary: &Counts, stable: &Counts) -> bool {
    let [(failed, ended), (stable_failed, stable_ended)] =
        [canary, stable].map(|it| (f64::from(it.failed), f64::from(it.ended)));
    let pooled = (failed + stable_failed) / (ended + stable_ended);
    let error = (pooled * (1.0 - pooled) * (1.0 / ended + 1.0 / stable_ended)).sqrt();
    canary.failed >= FEWEST_FAILURES
        && stable.ended > 0
        && failed / ended - stable_failed / stable_ended > CLEARLY * error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_difference_stops_a_canary() {
        let counts = |(failed, ended)| Counts {
            ended,
            failed,
            first_fault: None,
        };
        for (canary, stable, stops) in [
            ((5, 5), (0, 5), true),
            ((3, 5), (0, 20), true),
            ((30, 100), (40, 400), true),
            ((3, 5), (0, 5), false),
            ((2, 2), (0, 500), false),
            ((14, 100), (40, 400), false),
            ((9, 9), (30, 30), false),
            ((9, 9), (0, 0), false),
        ] {
            assert_eq!(
                fails_clearly_more(&counts(canary), &counts(stable)),
                stops,
                "{canary:?} against {stable:?}"
            );
        }
    }
}

//! How each revision of a mode has fared since this operator began to lead. A canary is judged by this.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::Kind;
use rayprism_api::guest::Fault;
use rayprism_api::text::keep_start;
use rayprism_core::guests::Outcomes;

use super::pins::OwnedRevision;
use crate::engine::Wakeups;

const MAX_FAULT_BYTES: usize = 500;

/// The outcomes of the revisions that SubmissionModes serve. In each method, `owner` is a SubmissionMode's name.
pub(crate) struct RevisionOutcomes {
    wakeups: Arc<Wakeups>,
    outcomes: Mutex<BTreeMap<OwnedRevision, Outcomes>>,
}

impl RevisionOutcomes {
    pub(super) fn new(wakeups: Arc<Wakeups>) -> Self {
        Self {
            wakeups,
            outcomes: Mutex::default(),
        }
    }

    pub(super) fn get(&self, owner: &str, revision: &str) -> Outcomes {
        let all = self.outcomes.lock();
        all.get(&OwnedRevision::new(owner, revision))
            .cloned()
            .unwrap_or_default()
    }

    /// Makes `revisions` the only ones whose outcomes are counted for `owner`. Those that were counted already keep
    /// their outcomes, and new ones start from nothing.
    pub(super) fn track(&self, owner: &str, revisions: &[&str]) {
        let mut all = self.outcomes.lock();
        all.retain(|key, _| key.owner != owner || revisions.contains(&key.revision.as_str()));
        for revision in revisions {
            all.entry(OwnedRevision::new(owner, revision)).or_default();
        }
    }

    pub(super) fn reset(&self, owner: &str, revision: &str) {
        self.update(owner, revision, |outcomes| *outcomes = Outcomes::default());
    }

    pub fn note_attempt(&self, owner: &str, revision: &str, has_failed: bool) {
        self.update(owner, revision, |outcomes| {
            outcomes.ended = outcomes.ended.saturating_add(1);
            if has_failed {
                outcomes.failed = outcomes.failed.saturating_add(1);
            }
        });
    }

    pub(super) fn note_fault(&self, owner: &str, revision: &str, fault: &Fault) {
        self.update(owner, revision, |outcomes| {
            if outcomes.first_fault.is_none() {
                outcomes.first_fault = Some(keep_start(&fault.to_string(), MAX_FAULT_BYTES));
            }
        });
    }

    /// Changes the outcomes of a revision, and wakes its SubmissionMode. Does nothing if the revision is not tracked.
    fn update(&self, owner: &str, revision: &str, change: impl FnOnce(&mut Outcomes)) {
        match self.outcomes.lock().get_mut(&OwnedRevision::new(owner, revision)) {
            Some(outcomes) => change(outcomes),
            None => return,
        }
        self.wakeups.wake(Kind::SUBMISSION_MODE.named("", owner));
    }
}

//! The revisions that jobs are pinned to.
//!
//! An attempt keeps the revision that it started with, even after its SubmissionMode has moved on or is gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::{AttemptRecord, Kind, RayJob};
use rayprism_runtime::Revision;
use tokio::sync::Notify;

use crate::engine::Wakeups;
use crate::guests::saved_index::SavedIndex;

/// A revision as one SubmissionMode serves it. Several may serve the same revision.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OwnedRevision {
    /// The SubmissionMode's name. It is empty for a default mode.
    pub owner: String,
    pub revision: String,
}

impl OwnedRevision {
    pub fn new(owner: &str, revision: &str) -> Self {
        Self {
            owner: owner.to_owned(),
            revision: revision.to_owned(),
        }
    }
}

/// How many unfinished jobs are pinned to each revision.
pub(crate) type JobCounts = BTreeMap<OwnedRevision, i32>;

/// How far an earlier revision has come.
#[derive(Clone)]
pub(crate) enum PinnedRevision {
    /// A job has asked for it, and nothing loads it yet.
    Wanted,
    Loading,
    Loaded(Revision),
    /// It has not loaded, for this cause.
    Failed(String),
}

pub(crate) struct Pins {
    saved: Arc<SavedIndex>,
    wakeups: Arc<Wakeups>,
    /// The key is the revision's name.
    revisions: Mutex<BTreeMap<String, PinnedRevision>>,
    /// This is notified when a revision is `Wanted`.
    wanted: Notify,
    job_counts: Mutex<JobCounts>,
}

impl Pins {
    pub(super) fn new(saved: Arc<SavedIndex>, wakeups: Arc<Wakeups>) -> Self {
        Self {
            saved,
            wakeups,
            revisions: Mutex::default(),
            wanted: Notify::new(),
            job_counts: Mutex::default(),
        }
    }

    /// Keeps a revision that no longer serves, so that its jobs carry on without loading it again.
    pub(super) fn keep(&self, revision: &Revision) {
        let loaded = PinnedRevision::Loaded(revision.clone());
        self.revisions.lock().insert(revision.name.clone(), loaded);
    }

    /// Returns how far the revision in `record` has loaded, and asks for it to be loaded if nothing has yet. A loaded
    /// one comes with the permissions that it was saved under.
    ///
    /// Returns `None`, and asks for nothing, unless a saved copy has made the record's seal for the job `job_uid`.
    pub(super) fn request(&self, job_uid: &str, record: &AttemptRecord) -> Option<PinnedRevision> {
        // The lock comes first, so that a revision which is being collected is not asked for after it is unloaded.
        let mut revisions = self.revisions.lock();
        let sealer = self.saved.sealer_of(job_uid, record)?;
        let entry = revisions.entry(record.revision.clone());
        let mut pinned = entry.or_insert(PinnedRevision::Wanted).clone();
        match &mut pinned {
            PinnedRevision::Wanted | PinnedRevision::Loading => self.wanted.notify_one(),
            PinnedRevision::Loaded(revision) => revision.permissions = (&sealer.spec).into(),
            PinnedRevision::Failed(_) => {}
        }
        Some(pinned)
    }

    /// Waits until a job asks for a revision. Then marks each `Wanted` revision as `Loading`, and returns their names,
    /// of which there may be none. The caller must load them.
    pub async fn take_wanted(&self) -> Vec<String> {
        self.wanted.notified().await;
        let mut names = Vec::new();
        for (name, revision) in self.revisions.lock().iter_mut() {
            if matches!(revision, PinnedRevision::Wanted) {
                *revision = PinnedRevision::Loading;
                names.push(name.clone());
            }
        }
        names
    }

    /// Notes what has come of one try to load a revision, and wakes its jobs, unless it has been unloaded meanwhile. A
    /// later try may replace a failure.
    pub fn finish(&self, name: &str, outcome: PinnedRevision) {
        match self.revisions.lock().get_mut(name) {
            Some(revision) => *revision = outcome,
            None => return,
        }
        let is_pinned = |job: &RayJob| AttemptRecord::stored(job).is_some_and(|record| record.revision == name);
        self.wakeups.wake_jobs(is_pinned);
    }

    pub fn contains(&self, name: &str) -> bool {
        self.revisions.lock().contains_key(name)
    }

    pub fn unload(&self, name: &str) {
        self.revisions.lock().remove(name);
    }

    pub(super) fn clear(&self) {
        self.revisions.lock().clear();
        self.job_counts.lock().clear();
    }

    pub(super) fn job_count(&self, owner: &str, revision: &str) -> i32 {
        let counts = self.job_counts.lock();
        counts.get(&OwnedRevision::new(owner, revision)).copied().unwrap_or(0)
    }

    /// Replaces the counts, and has the SubmissionModes report them if they have changed.
    pub fn set_job_counts(&self, counts: JobCounts) {
        let mut known = self.job_counts.lock();
        if *known == counts {
            return;
        }
        *known = counts;
        drop(known);
        self.wakeups.wake_all(&Kind::SUBMISSION_MODE);
    }
}

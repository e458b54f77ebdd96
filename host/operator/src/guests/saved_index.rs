//! Which revisions are saved, as far as this operator knows.

use std::collections::BTreeSet;

use jiff::Timestamp;
use parking_lot::Mutex;
use rayprism_api::{AttemptRecord, Json};
use rayprism_runtime::Digest;

use super::saved::Saved;

/// The descriptions of the saved copies, in memory. It does no I/O: the store keeps it current.
///
/// Operators that watch different namespaces may save in the same one. Each has copies of its own, so one revision
/// can have several.
pub(crate) struct SavedIndex {
    /// This tells our copies from those of other operators. It is empty if we watch all namespaces.
    pub scope: String,
    copies: Mutex<Vec<Saved>>,
}

impl SavedIndex {
    /// `watched` is empty for all namespaces.
    pub fn new(watched: &[String]) -> Self {
        Self {
            scope: scope_of(watched),
            copies: Mutex::default(),
        }
    }

    pub fn is_own(&self, copy: &Saved) -> bool {
        copy.scope == self.scope
    }

    /// Lets `reader` look at all copies. They are locked meanwhile, so it must not call a method that reads them too.
    pub fn read<T>(&self, reader: impl FnOnce(&[Saved]) -> T) -> T {
        reader(&self.copies.lock())
    }

    /// Returns any operator's copy of the revision.
    pub fn find(&self, revision: &str) -> Option<Saved> {
        let copies = self.copies.lock();
        copies.iter().find(|copy| copy.revision == revision).cloned()
    }

    pub fn has_own_copy(&self, revision: &str) -> bool {
        let copies = self.copies.lock();
        copies.iter().any(|copy| copy.revision == revision && self.is_own(copy))
    }

    /// Returns proof that the SubmissionMode `owner` gave `revision` to the job `job_uid` as its `mode`. The key is
    /// that of our own copy, or else of any other. With no copy, the seal proves nothing.
    pub fn seal(&self, revision: &str, owner: &str, job_uid: &str, mode: &str) -> String {
        let copies = self.copies.lock();
        let of_revision = || copies.iter().filter(|copy| copy.revision == revision);
        let own = of_revision().find(|copy| self.is_own(copy));
        // A revision that was restored after a change of namespaces has only the earlier operator's copy.
        match own.or_else(|| of_revision().next()) {
            Some(copy) => copy.seal(owner, job_uid, mode),
            // Without a key, the seal names the owner and proves nothing.
            None => format!("{owner}:"),
        }
    }

    /// Returns the copy whose key has made the seal in the record of the job of that UID.
    pub fn sealer_of(&self, job_uid: &str, record: &AttemptRecord) -> Option<Saved> {
        let copies = self.copies.lock();
        copies.iter().find(|copy| copy.has_sealed(job_uid, record)).cloned()
    }

    /// Returns proof of what the policies have set for an attempt, or an empty string if the attempt needs none.
    ///
    /// The key is that of a copy of the attempt's revision, and of our own if there is one. With no copy, the seal that
    /// the record has already is returned.
    pub fn admission_seal(&self, job_uid: &str, started: Timestamp, record: &AttemptRecord) -> String {
        let copies = self.copies.lock();
        if !self.needs_admission_seal(&copies, started) {
            return String::new();
        }
        // The copy of the attempt's revision is kept for as long as the attempt runs.
        let of_revision = copies.iter().filter(|copy| copy.revision == record.revision);
        match of_revision.max_by_key(|copy| self.is_own(copy)) {
            Some(copy) => copy.admission_seal(job_uid, started, record),
            None => record.admission_seal.clone(),
        }
    }

    /// Says whether any copy's key has made the record's admission seal, or the attempt needs no such seal.
    pub fn has_valid_admission_seal(&self, job_uid: &str, started: Timestamp, record: &AttemptRecord) -> bool {
        let copies = self.copies.lock();
        !self.needs_admission_seal(&copies, started)
            || copies
                .iter()
                .any(|copy| copy.has_sealed_admission(job_uid, started, record))
    }

    /// Says whether an attempt that began at `started` must have an admission seal. It must if one of our own copies
    /// has a `saved_at` that is no later.
    ///
    /// The releases that made no such seals, with format versions 1 and 2, saved no such time either. So the attempts
    /// that they started are exempt.
    fn needs_admission_seal(&self, copies: &[Saved], started: Timestamp) -> bool {
        let mut times = copies
            .iter()
            .filter(|copy| self.is_own(copy))
            .filter_map(|copy| copy.saved_at);
        times.any(|saved_at| saved_at <= started)
    }

    pub fn insert(&self, copy: Saved) {
        self.copies.lock().push(copy);
    }

    pub fn remove(&self, copy: &Saved) {
        self.copies.lock().retain(|other| other.id() != copy.id());
    }

    pub fn replace_all(&self, listed: Vec<Saved>) {
        *self.copies.lock() = listed;
    }

    /// Replaces the copies of other operators with those in `listed`.
    pub fn replace_foreign(&self, listed: Vec<Saved>) {
        let mut copies = self.copies.lock();
        copies.retain(|copy| self.is_own(copy));
        copies.extend(listed.into_iter().filter(|copy| !self.is_own(copy)));
    }
}

/// Returns a short hash of the set of watched namespaces, or an empty string for all namespaces. It is part of the
/// names of saved ConfigMaps, so its derivation may never change.
fn scope_of(watched: &[String]) -> String {
    if watched.is_empty() {
        return String::new();
    }
    let sorted = Json::of(&BTreeSet::from_iter(watched));
    Digest::of(sorted.text().as_bytes()).hex()[..8].to_owned()
}

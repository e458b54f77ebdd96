//! Which revisions are saved, as far as this operator knows.

use std::collections::BTreeSet;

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

    /// Lets `reader` look at all copies. It must not use the index.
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

    /// Returns proof that the SubmissionMode `owner` gave the revision to the job of that UID as that mode.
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

/// The scope is part of a saved revision's name, so its derivation may never change.
fn scope_of(watched: &[String]) -> String {
    if watched.is_empty() {
        return String::new();
    }
    let sorted = Json::of(&BTreeSet::from_iter(watched));
    Digest::of(sorted.text().as_bytes()).hex()[..8].to_owned()
}

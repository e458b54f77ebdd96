//! The modes that are loaded: those of SubmissionModes, the default ones, and earlier revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::mode::RevisionStatus;
use rayprism_api::{AttemptRecord, Kind, Meta, SubmissionModeSpec};
use rayprism_core::guests::{ModeUsage, Serving};
use rayprism_runtime::Revision;

use super::outcomes::RevisionOutcomes;
use super::pins::Pins;
use crate::engine::Wakeups;
use crate::guests::catalog::GuestCatalog;
use crate::guests::namespaces::Namespaces;
use crate::guests::saved::Saved;
use crate::guests::saved_index::SavedIndex;
use crate::metrics::Metrics;

/// The revision of each default mode, by the mode's name.
pub(super) type Defaults = BTreeMap<String, Revision>;

/// All that decides which guest a job gets. It does no I/O.
///
/// The *owner* of a revision is the SubmissionMode that serves it. A default mode's has the empty name.
pub(crate) struct ModeCatalog {
    pub guests: GuestCatalog<Revision>,
    pub pins: Pins,
    pub outcomes: Arc<RevisionOutcomes>,
    pub namespaces: Namespaces,
    pub(super) saved: Arc<SavedIndex>,
    pub(super) metrics: Arc<Metrics>,
    wakeups: Arc<Wakeups>,
    /// This is `None` until the catalog is open.
    defaults: Mutex<Option<Arc<Defaults>>>,
}

impl ModeCatalog {
    pub fn new(namespaces: Namespaces, saved: Arc<SavedIndex>, wakeups: Arc<Wakeups>, metrics: Arc<Metrics>) -> Self {
        Self {
            guests: GuestCatalog::new(namespaces.client.clone()),
            pins: Pins::new(saved.clone(), wakeups.clone()),
            outcomes: Arc::new(RevisionOutcomes::new(wakeups.clone())),
            namespaces,
            saved,
            metrics,
            wakeups,
            defaults: Mutex::default(),
        }
    }

    /// Starts to serve, and wakes all that has waited for that.
    pub fn open(&self, defaults: Defaults) {
        *self.defaults.lock() = Some(Arc::new(defaults));
        for kind in [Kind::RAY_JOB, Kind::SUBMISSION_MODE, Kind::RAY_POLICY] {
            self.wakeups.wake_all(&kind);
        }
    }

    /// Stops serving, and forgets every revision.
    pub fn close(&self) {
        *self.defaults.lock() = None;
        self.guests.clear();
        self.pins.clear();
    }

    pub fn is_open(&self) -> bool {
        self.defaults.lock().is_some()
    }

    /// Returns `None` until the catalog is open.
    pub(super) fn defaults(&self) -> Option<Arc<Defaults>> {
        self.defaults.lock().clone()
    }

    /// Gives these revisions to the new attempts that the SubmissionMode `owner` serves, and wakes every job.
    ///
    /// The revisions that it served before stay loaded for the jobs that are pinned to them. Only the outcomes of the
    /// new revisions are counted from here on, and those of a canary that has changed start from nothing.
    pub fn publish(&self, owner: &str, serving: &Serving<Revision>) {
        let replaced = self.guests.get(owner).unwrap_or_default();
        if serving.canary.is_some() && serving.canary_hash() != replaced.canary_hash() {
            self.outcomes.reset(owner, serving.canary_name());
        }
        let names: Vec<_> = serving.revisions().map(|revision| &*revision.info.name).collect();
        self.outcomes.track(owner, &names);

        // These are kept before they are replaced, so that their jobs never find them missing.
        for revision in replaced.revisions() {
            self.pins.keep(&revision.guest);
        }
        self.guests.insert(owner, serving.clone());
        self.wakeups.wake_all(&Kind::RAY_JOB);
    }

    /// Forgets a SubmissionMode that has been deleted.
    pub fn withdraw(&self, owner: &str) {
        self.outcomes.track(owner, &[]);
        self.guests.remove(owner);
        self.wakeups.wake_all(&Kind::RAY_JOB);
    }

    /// Returns what the status of the SubmissionMode `owner` reports: its saved revisions with their numbers of jobs,
    /// and the outcomes of its main revision and its canary.
    pub fn usage(&self, owner: &str, serving: &Serving<Revision>) -> ModeUsage {
        let mut revisions: Vec<_> = self.saved.read(|copies| {
            let own = copies.iter().filter(|copy| self.saved.is_own(copy));
            own.filter_map(|copy| self.revision_status(owner, serving, copy))
                .collect()
        });
        revisions.sort_by(|one, other| one.name.cmp(&other.name));
        ModeUsage {
            revisions,
            stable: self.outcomes.get(owner, serving.main_name()),
            canary: self.outcomes.get(owner, serving.canary_name()),
        }
    }

    /// Describes a saved revision if `owner` serves it, or gave it to a job that is unfinished.
    fn revision_status(&self, owner: &str, serving: &Serving<Revision>, copy: &Saved) -> Option<RevisionStatus> {
        let jobs = self.pins.job_count(owner, &copy.revision);
        let served = serving.revisions().find(|served| served.info.name == copy.revision);
        let guest = match served {
            // A copy that an earlier release saved does not name its guest.
            Some(served) => &served.info.guest,
            None if jobs > 0 => &copy.guest,
            None => return None,
        };
        Some(RevisionStatus {
            name: copy.revision.clone(),
            guest: guest.clone(),
            version: copy.version.clone(),
            digest: copy.digest.clone(),
            jobs,
        })
    }

    /// Returns the names of the revisions that must stay saved even if no job is pinned to them.
    pub fn revisions_in_use(&self) -> BTreeSet<String> {
        let mut names = self.guests.revisions_in_use();
        let defaults = self.defaults().unwrap_or_default();
        names.extend(defaults.values().map(|revision| revision.name.clone()));
        names
    }

    /// Returns each SubmissionMode's name, and whether its spec has loaded.
    pub fn readiness(&self) -> Vec<(String, bool)> {
        self.guests.readiness()
    }

    pub fn submission_modes(&self) -> Vec<(Meta, SubmissionModeSpec)> {
        let resources = self.guests.resources();
        resources
            .iter()
            .map(|resource| (resource.metadata.clone(), resource.field("spec")))
            .collect()
    }

    /// Says whether the record's mode and revision exist, and are not just what the job's author wrote. It does not
    /// check the seal, nor that the two belong together.
    pub fn knows(&self, record: &AttemptRecord) -> bool {
        let defaults = self.defaults().unwrap_or_default();
        let default = defaults.get(&record.mode);
        if default.is_some_and(|default| default.name == record.revision) {
            return true;
        }
        let is_installed = self.submission_modes().iter().any(|(_, spec)| spec.mode == record.mode);
        let mode_exists = is_installed || default.is_some();
        self.saved.read(|copies| {
            let mut of_revision = copies.iter().filter(|copy| copy.revision == record.revision);
            // A mode whose SubmissionMode has been deleted is still named in the copy.
            of_revision.any(|copy| mode_exists || copy.spec.mode == record.mode)
        })
    }
}

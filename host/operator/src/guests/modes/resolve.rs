//! Which guest a job gets: the current one for a new attempt, and the pinned one after that.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::guest::Guest;
use rayprism_api::job::seal_owner;
use rayprism_api::mode::{Canary, selects};
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Meta, RayJob, StringMap, SubmissionModeSpec};
use rayprism_core::guests::Serving;
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::{Cause, CauseKind};
use rayprism_runtime::{Digest, Permissions, Revision};

use super::catalog::{Defaults, ModeCatalog};
use super::pins::PinnedRevision;

/// A SubmissionMode without its status.
type Installed = (Meta, SubmissionModeSpec);

/// Returns the SubmissionMode that serves `mode` in a namespace with the labels `namespace`. Of several in `all`, the
/// highest priority wins, and then the first name. The winner may be a disabled one.
pub fn serving_mode<'a>(all: &'a [Installed], mode: &str, namespace: &StringMap) -> Option<&'a Installed> {
    let covers_namespace = |spec: &SubmissionModeSpec| match &spec.namespace_selector {
        Some(selector) => selects(selector, namespace),
        None => true,
    };
    all.iter()
        .filter(|(_, spec)| spec.mode == mode && covers_namespace(spec))
        .min_by_key(|(metadata, spec)| (Reverse(spec.priority), &metadata.name))
}

impl Modes for ModeCatalog {
    /// Returns what a new attempt of the job gets as `mode`: the guest of the SubmissionMode that serves it in the
    /// job's namespace, or else the default mode of that name.
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        let all = self.submission_modes();
        let labels = match self.namespace_labels(&all, job, mode) {
            Ok(labels) => labels,
            Err(cause) => return Resolution::Loading(cause),
        };
        let Some(defaults) = self.defaults() else {
            return Resolution::Loading(loading(mode));
        };
        if let Some(installed) = serving_mode(&all, mode, &labels) {
            return self.served_by(installed, job, mode);
        }
        match defaults.get(mode) {
            Some(default) => self.ready(default.clone(), "", job, mode),
            None => Resolution::Unknown {
                known: self.usable_modes(&all, &defaults, job),
            },
        }
    }

    /// Returns the revision that `record` names. If a new attempt would get the same one, the record needs no valid
    /// seal. Any other revision needs one, and starts to load in the background if it is not in memory.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        let current = self.current(job, &record.mode);
        if let Resolution::Ready { guest, seal } = &current
            && guest.revision() == record.revision
        {
            return Resolution::Ready {
                guest: guest.clone(),
                seal: self.seal_to_keep(job, record, seal).to_owned(),
            };
        }
        match self.pins.request(&job.metadata.uid, record) {
            Some(PinnedRevision::Loaded(revision)) => self.earlier_revision(revision, record),
            Some(PinnedRevision::Failed(cause)) => Resolution::Broken(CauseKind::RevisionUnavailable.because(cause)),
            Some(PinnedRevision::Wanted | PinnedRevision::Loading) => {
                Resolution::Loading(CauseKind::Loading.because(format!("revision {} is loading", record.revision)))
            }
            // The pin has no valid seal, but may turn out to be what the job gets anyway.
            None if matches!(current, Resolution::Loading(_)) => current,
            None => Resolution::Broken(CauseKind::RevisionUnavailable.because(format!(
                "the job is pinned to revision {}, which the operator did not give it or no longer has; \
                 see `rayprism mode repin`",
                keep_start(&record.revision, 32)
            ))),
        }
    }

    fn admission_seal(&self, job_uid: &str, started: Timestamp, record: &AttemptRecord) -> String {
        self.saved.admission_seal(job_uid, started, record)
    }

    fn has_valid_admission_seal(&self, job: &RayJob, record: &AttemptRecord) -> bool {
        let Some(started) = &job.status.start_time else {
            return true;
        };
        self.saved
            .has_valid_admission_seal(&job.metadata.uid, started.0, record)
    }
}

impl ModeCatalog {
    /// Returns the labels of the job's namespace, as far as they matter to the choice among the SubmissionModes for
    /// `mode`. Fails with the cause of the wait if the choice cannot be made yet.
    fn namespace_labels(&self, all: &[Installed], job: &RayJob, mode: &str) -> Result<StringMap, Cause> {
        self.guests.check_listed()?;
        let selectors: Vec<_> = all
            .iter()
            .filter(|(_, spec)| spec.mode == mode)
            .filter_map(|(_, spec)| spec.namespace_selector.as_ref())
            .collect();
        if selectors.is_empty() {
            return Ok(StringMap::new());
        }
        if let Err(error) = self.namespaces.check_can_evaluate(selectors) {
            let message = format!("the operator cannot list the namespaces that modes select: {error}");
            return Err(CauseKind::OperatorForbidden.because(message));
        }
        let labels = self.namespaces.labels(&job.metadata.namespace);
        labels.ok_or_else(|| loading(mode))
    }

    /// Returns what the SubmissionMode gives to a new attempt of the job.
    fn served_by(&self, (metadata, spec): &Installed, job: &RayJob, mode: &str) -> Resolution {
        let owner = &metadata.name;
        if spec.disabled {
            return Resolution::Disabled { by: owner.clone() };
        }
        let Some(serving) = self.guests.get(owner).filter(|serving| serving.uid == metadata.uid) else {
            return Resolution::Loading(loading(mode));
        };
        match (revision_for(&serving, &job.metadata), &serving.error) {
            (Some(revision), _) => self.ready(with_grants_of(spec, revision), owner, job, mode),
            (None, Some(error)) => {
                let message = format!("SubmissionMode {owner} has not loaded: {error}");
                Resolution::Broken(CauseKind::ModeNotLoaded.because(message))
            }
            (None, None) => Resolution::Loading(loading(mode)),
        }
    }

    /// Returns the sorted names of the modes that are served in the job's namespace, and not disabled there.
    fn usable_modes(&self, all: &[Installed], defaults: &Defaults, job: &RayJob) -> Vec<String> {
        let labels = self.namespaces.labels(&job.metadata.namespace).unwrap_or_default();
        let installed = all.iter().map(|(_, spec)| &spec.mode);
        let mut names: BTreeSet<_> = defaults.keys().chain(installed).collect();
        names.retain(|name| match serving_mode(all, name, &labels) {
            Some((_, spec)) => !spec.disabled,
            None => defaults.contains_key(*name),
        });
        names.into_iter().cloned().collect()
    }

    fn ready(&self, revision: Revision, owner: &str, job: &RayJob, mode: &str) -> Resolution {
        Resolution::Ready {
            seal: self.saved.seal(&revision.name, owner, &job.metadata.uid, mode),
            guest: self.metered(revision, owner, mode),
        }
    }

    /// Returns the record's seal if it is valid and from the same owner as the `fresh` one, and otherwise the fresh
    /// one. So a seal in an earlier release's form stays as it is.
    fn seal_to_keep<'a>(&self, job: &RayJob, record: &'a AttemptRecord, fresh: &'a str) -> &'a str {
        let keeps_stored = record.seal != fresh
            && seal_owner(fresh) == record.submission_mode()
            && self.saved.sealer_of(&job.metadata.uid, record).is_some();
        if keeps_stored { &record.seal } else { fresh }
    }

    /// Resolves a job to a revision that new attempts no longer get, and keeps the record's seal. While a
    /// SubmissionMode with the name of its owner exists, the revision gets the present limits and permissions of that
    /// one.
    fn earlier_revision(&self, mut revision: Revision, record: &AttemptRecord) -> Resolution {
        let owner = record.submission_mode();
        let all = self.submission_modes();
        if let Some((_, spec)) = all.iter().find(|(metadata, _)| metadata.name == owner) {
            revision.permissions = Permissions::from(spec);
        }
        Resolution::Ready {
            guest: self.metered(revision, owner, &record.mode),
            seal: record.seal.clone(),
        }
    }

    /// Has each call of the guest counted in the metrics, and each fault in the revision's outcomes.
    fn metered(&self, mut revision: Revision, owner: &str, mode: &str) -> Arc<dyn Guest> {
        let metrics = self.metrics.clone();
        let outcomes = self.outcomes.clone();
        let owner = owner.to_owned();
        let mode = mode.to_owned();
        revision.observer = Some(Arc::new(move |revision, fault, usage| {
            metrics.guest_call(&mode, revision, fault, usage);
            if let Some(fault) = fault {
                outcomes.note_fault(&owner, revision, fault);
            }
        }));
        Arc::new(revision)
    }
}

/// Returns the revision with what the spec grants now. A last good revision was loaded under an earlier spec, and must
/// not keep what has been revoked since.
fn with_grants_of(spec: &SubmissionModeSpec, revision: &Revision) -> Revision {
    let mut revision = revision.clone();
    revision.permissions = Permissions {
        limits: revision.permissions.limits,
        grace_period: revision.permissions.grace_period,
        ..Permissions::from(spec)
    };
    revision
}

fn loading(mode: &str) -> Cause {
    CauseKind::Loading.because(format!("mode {} is loading", keep_start(mode, 63)))
}

/// Returns the canary's revision if it is not stopped and the job is in its share, and otherwise the main one.
fn revision_for<'a>(serving: &'a Serving<Revision>, job: &Meta) -> Option<&'a Revision> {
    match &serving.canary {
        Some(canary) if !canary.is_stopped && is_in_canary(&canary.spec, job) => Some(&canary.revision.guest),
        _ => serving.main.as_ref().map(|main| &main.guest),
    }
}

fn is_in_canary(canary: &Canary, job: &Meta) -> bool {
    if let Some(selector) = &canary.selector
        && !selects(selector, &job.labels.to_map())
    {
        return false;
    }
    canary.percent.is_none_or(|percent| percentile(job) < percent.into())
}

/// Returns a number below 100 that is spread evenly over jobs, and always the same for one job.
fn percentile(job: &Meta) -> i64 {
    let digest = Digest::of(job.uid.as_bytes());
    i64::from_str_radix(&digest.hex()[..8], 16).unwrap_or(0) % 100
}

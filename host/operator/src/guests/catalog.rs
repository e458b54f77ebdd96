//! Which guest a job gets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Guest;
use rayprism_api::job::seal_owner;
use rayprism_api::mode::{Canary, RevisionStatus, selects};
use rayprism_api::text::keep_start;
use rayprism_api::{AttemptRecord, Json, Kind, Meta, RayJob, StringMap, SubmissionModeSpec};
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::{Digest, Permissions, Revision};
use tokio::sync::Notify;

use super::Namespaces;
use super::canary::Outcomes;
use super::saved::Saved;
use crate::engine::Wakeups;
use crate::kube::cache::Item;
use crate::metrics::Metrics;

/// What is loaded, and for whom. It does no I/O: the store fills it.
pub(crate) struct Catalog {
    pub(super) wakeups: Arc<Wakeups>,
    metrics: Arc<Metrics>,
    pub namespaces: Namespaces,
    pub outcomes: Arc<Outcomes>,
    /// Tells this operator's saved revisions from those of one that watches other namespaces.
    pub(super) scope: String,
    pub(super) state: Mutex<State>,
    /// Notified when a pinned revision is `Wanted`.
    pub(super) wanted: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether `saved` and `defaults` have been filled.
    pub is_open: bool,
    pub saved: Vec<Saved>,
    /// By mode.
    pub defaults: BTreeMap<String, Revision>,
    /// By the SubmissionMode's name.
    pub serving: BTreeMap<String, Serving>,
    /// Earlier revisions, loaded for the jobs that are pinned to them.
    pub earlier: BTreeMap<String, Earlier>,
    /// Unfinished jobs, by the SubmissionMode's name and the revision.
    pub pins: BTreeMap<(String, String), i32>,
}

#[derive(Clone, Default)]
pub(crate) struct Serving {
    pub uid: String,
    pub main: Option<Revision>,
    pub canary: Option<(Revision, Canary)>,
    pub is_canary_stopped: bool,
    /// Why the spec as it stands did not load.
    pub error: Option<String>,
}

impl Serving {
    pub(super) fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.main.iter().chain(self.canary.iter().map(|(revision, _)| revision))
    }
}

pub(super) enum Earlier {
    Wanted,
    Loading,
    Loaded(Revision),
    Failed(String),
}

/// Of the SubmissionModes `all`, the one that serves `mode` in a namespace with these labels.
pub fn serving_mode<'a>(
    all: &'a [(Meta, SubmissionModeSpec)],
    mode: &str,
    namespace: &StringMap,
) -> Option<&'a (Meta, SubmissionModeSpec)> {
    let applies = |spec: &SubmissionModeSpec| {
        spec.namespace_selector
            .as_ref()
            .is_none_or(|selector| selects(selector, namespace))
    };
    all.iter()
        .filter(|(_, spec)| spec.mode == mode && applies(spec))
        .min_by_key(|(metadata, spec)| (Reverse(spec.priority), &metadata.name))
}

fn is_in_canary(canary: &Canary, job: &Meta) -> bool {
    let draw = || u32::from_str_radix(&Digest::of(job.uid.as_bytes()).hex()[..8], 16).unwrap_or(0) % 100;
    canary
        .selector
        .as_ref()
        .is_none_or(|selector| selects(selector, &job.labels.to_map()))
        && canary.percent.is_none_or(|percent| i64::from(draw()) < percent.into())
}

impl Catalog {
    pub fn new(namespaces: Namespaces, wakeups: Arc<Wakeups>, metrics: Arc<Metrics>) -> Self {
        let digest = Digest::of(Json::of(&BTreeSet::from_iter(&namespaces.watched)).text().as_bytes());
        let scope = if namespaces.watched.is_empty() {
            String::new()
        } else {
            digest.hex()[..8].to_owned()
        };
        let outcomes = Arc::new(Outcomes::new(wakeups.clone()));
        Self {
            wakeups,
            metrics,
            namespaces,
            outcomes,
            scope,
            state: Mutex::default(),
            wanted: Notify::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().is_open
    }

    /// Each SubmissionMode's name, and whether its spec has loaded.
    pub fn readiness(&self) -> Vec<(String, bool)> {
        self.state
            .lock()
            .serving
            .iter()
            .map(|(name, serving)| (name.clone(), serving.error.is_none()))
            .collect()
    }

    /// From now on the SubmissionMode `name` gives new attempts these revisions.
    pub fn publish(&self, name: &str, serving: &Serving) {
        self.outcomes.follow(name, serving.revisions().map(Guest::revision));
        let mut state = self.state.lock();
        // The jobs that are pinned to what served until now carry on without loading it again.
        let replaced = state
            .serving
            .insert(name.to_owned(), serving.clone())
            .unwrap_or_default();
        state.earlier.extend(
            replaced
                .revisions()
                .map(|it| (it.revision().to_owned(), Earlier::Loaded(it.clone()))),
        );
        drop(state);
        self.wakeups.wake_all(&Kind::RAY_JOB);
    }

    pub fn withdraw(&self, name: &str) {
        self.outcomes.follow(name, []);
        self.state.lock().serving.remove(name);
        self.wakeups.wake_all(&Kind::RAY_JOB);
    }

    /// Those that the SubmissionMode `owner` serves, or gave to a job that is unfinished.
    pub fn revisions_in_use(&self, owner: &str, serving: &Serving) -> Vec<RevisionStatus> {
        let state = self.state.lock();
        let describe = |saved: &Saved| {
            let (name, version, digest) = (saved.revision.clone(), saved.version.clone(), saved.digest.clone());
            let jobs = state.pins.get(&(owner.to_owned(), name.clone())).copied().unwrap_or(0);
            let served = serving.revisions().find(|it| it.revision() == name);
            let guest = served.map_or(&saved.guest, |served| &served.descriptor().name).clone();
            (jobs > 0 || served.is_some()).then_some(RevisionStatus {
                name,
                guest,
                version,
                digest,
                jobs,
            })
        };
        let mut revisions = Vec::from_iter(
            state
                .saved
                .iter()
                .filter(|it| it.scope == self.scope)
                .filter_map(describe),
        );
        revisions.sort_by(|one, other| one.name.cmp(&other.name));
        revisions
    }

    /// Without their CRD there simply are none, but any other failure may hide some.
    pub fn unreadable_modes(&self) -> Option<String> {
        let error = self
            .namespaces
            .client
            .watches
            .refusal(&Kind::SUBMISSION_MODE)
            .filter(|error| error.code != 404)?;
        Some(format!("the operator cannot list SubmissionModes: {error}"))
    }

    pub(super) fn submission_modes(&self) -> Vec<(Meta, SubmissionModeSpec)> {
        let objects = self
            .namespaces
            .client
            .cache
            .all(&Kind::SUBMISSION_MODE)
            .into_iter()
            .filter_map(Item::try_as_other);
        objects
            .map(|object| (object.metadata.clone(), object.field("spec")))
            .collect()
    }

    /// Whether the record's mode and revision are ones that exist, and not just what its author wrote.
    pub fn knows(&self, record: &AttemptRecord) -> bool {
        let is_installed = self.submission_modes().iter().any(|(_, spec)| spec.mode == record.mode);
        let state = self.state.lock();
        let mut saved = state
            .saved
            .iter()
            .filter(|saved| saved.revision == record.revision)
            .peekable();
        let is_default = state
            .defaults
            .get(&record.mode)
            .map(|default| default.revision() == record.revision);
        is_default == Some(true)
            || (saved.peek().is_some() && (is_installed || is_default.is_some()))
            || saved.any(|saved| saved.spec.mode == record.mode)
    }

    fn ready(&self, state: &State, revision: &Revision, owner: &str, job: &RayJob, mode: &str) -> Resolution {
        // A revision that was restored after a change of namespaces has only the earlier operator's copy.
        let copies = state.saved.iter().filter(|saved| saved.revision == revision.revision());
        let saved = copies.min_by_key(|saved| saved.scope != self.scope);
        let seal = saved.map_or_else(
            || format!("{owner}:"),
            |saved| saved.seal(owner, &job.metadata.uid, mode),
        );
        Resolution::Ready {
            guest: self.metered(revision.clone(), owner, mode),
            seal,
        }
    }

    fn metered(&self, mut revision: Revision, owner: &str, mode: &str) -> Arc<dyn Guest> {
        let (metrics, outcomes, owner, mode) = (
            self.metrics.clone(),
            self.outcomes.clone(),
            owner.to_owned(),
            mode.to_owned(),
        );
        revision.observer = Some(Arc::new(move |revision, fault, usage| {
            metrics.guest_call(&mode, revision, fault, usage);
            fault.inspect(|fault| outcomes.note_fault(&owner, revision, fault));
        }));
        Arc::new(revision)
    }
}

impl Modes for Catalog {
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        let all = self.submission_modes();
        let candidates = all.iter().map(|(_, spec)| spec).filter(|spec| spec.mode == mode);
        let unreadable = self
            .namespaces
            .unreadable_for(candidates.flat_map(|spec| &spec.namespace_selector));
        let unreadable =
            unreadable.map(|error| format!("the operator cannot list the namespaces that modes select: {error}"));
        if let Some(cause) = self.unreadable_modes().or(unreadable) {
            return Resolution::Loading(cause);
        }
        let loading = || Resolution::Loading(format!("mode {} is loading", keep_start(mode, 63)));
        let is_scoped = all
            .iter()
            .any(|(_, spec)| spec.mode == mode && spec.namespace_selector.is_some());
        let labels = if is_scoped {
            self.namespaces.labels(&job.metadata.namespace)
        } else {
            Some(StringMap::new())
        };
        let state = self.state.lock();
        let Some(labels) = labels.filter(|_| state.is_open) else {
            return loading();
        };
        let Some((metadata, spec)) = serving_mode(&all, mode, &labels) else {
            if let Some(default) = state.defaults.get(mode) {
                return self.ready(&state, default, "", job, mode);
            }
            let labels = self.namespaces.labels(&job.metadata.namespace).unwrap_or_default();
            let names = state.defaults.keys().chain(all.iter().map(|(_, spec)| &spec.mode));
            let is_usable = |name: &&String| {
                serving_mode(&all, name, &labels).map_or(state.defaults.contains_key(*name), |(_, it)| !it.disabled)
            };
            return Resolution::Unknown {
                known: Vec::from_iter(BTreeSet::from_iter(names.filter(is_usable).cloned())),
            };
        };
        let owner = &metadata.name;
        if spec.disabled {
            return Resolution::Disabled { by: owner.clone() };
        }
        let Some(serving) = state.serving.get(owner).filter(|serving| serving.uid == metadata.uid) else {
            return loading();
        };
        let canary = serving
            .canary
            .as_ref()
            .filter(|(_, canary)| !serving.is_canary_stopped && is_in_canary(canary, &job.metadata));
        match (
            canary.map(|(revision, _)| revision).or(serving.main.as_ref()),
            &serving.error,
        ) {
            (Some(revision), _) => self.ready(&state, revision, owner, job, mode),
            (None, Some(error)) => Resolution::Broken(format!("SubmissionMode {owner} has not loaded: {error}")),
            (None, None) => loading(),
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        let (mut current, owner) = (self.current(job, &record.mode), record.submission_mode());
        if let Resolution::Ready { guest, seal } = &mut current
            && guest.revision() == record.revision
        {
            // A seal in an earlier release's form stays as it is.
            let is_valid = || {
                self.state
                    .lock()
                    .saved
                    .iter()
                    .any(|saved| saved.has_sealed(&job.metadata.uid, record))
            };
            if *seal != record.seal && seal_owner(seal) == owner && is_valid() {
                seal.clone_from(&record.seal);
            }
            return current;
        }
        let live_spec = self
            .submission_modes()
            .into_iter()
            .find(|(metadata, _)| metadata.name == owner);
        let state = &mut *self.state.lock();
        let Some(saved) = state
            .saved
            .iter()
            .find(|saved| saved.has_sealed(&job.metadata.uid, record))
        else {
            let revision = keep_start(&record.revision, 32);
            let cause = format!("pinned to revision {revision}, which the operator did not give it or no longer has");
            let broken = Resolution::Broken(format!("the job is {cause}; see `rayprism mode repin`"));
            return if matches!(current, Resolution::Loading(_)) {
                current
            } else {
                broken
            };
        };
        match state.earlier.entry(record.revision.clone()).or_insert(Earlier::Wanted) {
            Earlier::Loaded(revision) => {
                let mut revision = revision.clone();
                revision.permissions = Permissions::from(live_spec.as_ref().map_or(&saved.spec, |(_, spec)| spec));
                Resolution::Ready {
                    guest: self.metered(revision, owner, &record.mode),
                    seal: record.seal.clone(),
                }
            }
            Earlier::Failed(cause) => Resolution::Broken(cause.clone()),
            Earlier::Wanted | Earlier::Loading => {
                self.wanted.notify_one();
                Resolution::Loading(format!("revision {} is loading", record.revision))
            }
        }
    }
}

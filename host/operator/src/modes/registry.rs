//! Which guest a job gets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Guest;
use rayprism_api::job::{AttemptRecord, RayJob};
use rayprism_api::json::Json;
use rayprism_api::mode::{Canary, SubmissionModeSpec, selects};
use rayprism_api::object::{Kind, Meta, StringMap};
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::{Digest, Policy, Revision};
use tokio::sync::Notify;

use super::guest::Observed;
use super::store::{self, Saved};
use crate::cache::Item;
use crate::operator::Context;

#[derive(Default)]
pub(crate) struct Registry {
    pub(super) state: Mutex<State>,
    /// Rung when a pinned revision is `Wanted`.
    pub(super) wanted: Notify,
    /// Held while a revision is saved and put to use, or collected, so that neither undoes the other.
    pub(super) storage: tokio::sync::Mutex<()>,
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
pub(super) struct Serving {
    pub uid: String,
    pub main: Option<Revision>,
    pub canary: Option<(Revision, Canary)>,
    /// Why the spec as it stands did not load.
    pub error: Option<String>,
}

pub(super) enum Earlier {
    Wanted,
    Loading,
    Loaded(Revision),
    Failed(String),
}

impl Registry {
    /// Each SubmissionMode's name, and whether its spec has loaded.
    pub fn readiness(&self) -> Vec<(String, bool)> {
        self.state.lock().serving.iter().map(|(name, serving)| (name.clone(), serving.error.is_none())).collect()
    }
}

/// Of the SubmissionModes `all`, the one that serves `mode` in a namespace with these labels.
pub fn serving_mode<'a>(
    all: &'a [(Meta, SubmissionModeSpec)],
    mode: &str,
    namespace: &StringMap,
) -> Option<&'a (Meta, SubmissionModeSpec)> {
    let applies = |spec: &SubmissionModeSpec| {
        spec.namespace_selector.as_ref().is_none_or(|selector| selects(selector, namespace))
    };
    all.iter()
        .filter(|(_, spec)| spec.mode == mode && applies(spec))
        .min_by_key(|(metadata, spec)| (Reverse(spec.priority), &metadata.name))
}

fn is_in_canary(canary: &Canary, job: &Meta) -> bool {
    let draw = || u32::from_str_radix(&Digest::of(job.uid.as_bytes()).hex()[..8], 16).unwrap_or(0) % 100;
    canary.selector.as_ref().is_none_or(|selector| selects(selector, &job.labels.to_map()))
        && canary.percent.is_none_or(|percent| i64::from(draw()) < percent.into())
}

impl Context {
    pub(crate) fn wake_jobs(&self, select: impl Fn(&RayJob) -> bool) {
        for job in self.cache.jobs().iter().filter(|job| select(job)) {
            self.router.wake(Kind::RAY_JOB.named(&job.metadata.namespace, &job.metadata.name));
        }
    }

    pub(super) fn submission_modes(&self) -> Vec<(Meta, SubmissionModeSpec)> {
        let objects = self.cache.all(&Kind::SUBMISSION_MODE).into_iter().filter_map(Item::into_object);
        objects.map(|object| (object.metadata.clone(), object.field("spec"))).collect()
    }

    /// `None` until they are known. A namespace can be newer than the watch's last word on namespaces.
    fn namespace_labels(&self, name: &str) -> Option<StringMap> {
        match self.cache.get(&Kind::NAMESPACE.named("", name)) {
            Some(namespace) => Some(namespace.metadata().labels.to_map()),
            None => self
                .watches
                .is_refused(&Kind::NAMESPACE)
                .then(|| [("kubernetes.io/metadata.name".into(), name.into())].into()),
        }
    }

    /// Whether the mode could serve one of the namespaces that this operator watches.
    pub(super) fn is_concerned_by(&self, spec: &SubmissionModeSpec) -> bool {
        let Some(selector) = spec.namespace_selector.as_ref().filter(|_| !self.options.namespaces.is_empty()) else {
            return true;
        };
        self.options
            .namespaces
            .iter()
            .filter_map(|name| self.namespace_labels(name))
            .any(|labels| selects(selector, &labels))
    }

    fn ready(&self, state: &State, revision: &Revision, owner: &str, job: &RayJob, mode: &str) -> Resolution {
        let saved =
            state.saved.iter().find(|saved| saved.revision == revision.revision() && saved.keeper == self.keeper());
        let seal = saved.map_or_else(|| format!("{owner}:"), |saved| saved.seal(owner, job, mode));
        Resolution::Ready { guest: self.observed(revision.clone(), mode), seal }
    }

    fn observed(&self, revision: Revision, mode: &str) -> Arc<dyn Guest> {
        Arc::new(Observed { mode: mode.to_owned(), revision, metrics: self.metrics.clone() })
    }

    /// Tells this operator's saved revisions from those of one that watches other namespaces.
    pub(super) fn keeper(&self) -> String {
        let namespaces: BTreeSet<_> = self.options.namespaces.iter().collect();
        if namespaces.is_empty() {
            String::new()
        } else {
            Digest::of(Json::of(&namespaces).text().as_bytes()).hex()[..8].to_owned()
        }
    }
}

impl Modes for Context {
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        let all = self.submission_modes();
        let is_scoped = all.iter().any(|(_, spec)| spec.mode == mode && spec.namespace_selector.is_some());
        let labels = if is_scoped { self.namespace_labels(&job.metadata.namespace) } else { Some(StringMap::new()) };
        let state = self.modes.state.lock();
        let Some(labels) = labels.filter(|_| state.is_open) else { return Resolution::Loading };
        let Some((metadata, spec)) = serving_mode(&all, mode, &labels) else {
            if let Some(default) = state.defaults.get(mode) {
                return self.ready(&state, default, "", job, mode);
            }
            let labels = self.namespace_labels(&job.metadata.namespace).unwrap_or_default();
            let names = state.defaults.keys().chain(all.iter().map(|(_, spec)| &spec.mode));
            let is_usable = |name: &&String| {
                serving_mode(&all, name, &labels).map_or(state.defaults.contains_key(*name), |(_, it)| !it.disabled)
            };
            return Resolution::Unknown {
                known: names.filter(is_usable).cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            };
        };
        let owner = &metadata.name;
        if spec.disabled {
            return Resolution::Disabled(format!("SubmissionMode {owner} disables {mode} in this namespace"));
        }
        let Some(serving) = state.serving.get(owner).filter(|serving| serving.uid == metadata.uid) else {
            return Resolution::Loading;
        };
        let canary = serving.canary.as_ref().filter(|(_, canary)| is_in_canary(canary, &job.metadata));
        match (canary.map(|(revision, _)| revision).or(serving.main.as_ref()), &serving.error) {
            (Some(revision), _) => self.ready(&state, revision, owner, job, mode),
            (None, Some(error)) => Resolution::Broken(format!("SubmissionMode {owner} has not loaded: {error}")),
            (None, None) => Resolution::Loading,
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        let current = self.current(job, &record.mode);
        if matches!(&current, Resolution::Ready { guest, .. } if guest.revision() == record.revision) {
            return current;
        }
        let owner = store::owner(&record.seal);
        let live_spec = self.submission_modes().into_iter().find(|(metadata, _)| metadata.name == owner);
        let state = &mut *self.modes.state.lock();
        let is_sealed =
            |saved: &&Saved| saved.revision == record.revision && saved.seal(owner, job, &record.mode) == record.seal;
        let Some(saved) = state.saved.iter().find(is_sealed) else {
            let revision = rayprism_api::text::keep_start(&record.revision, 32);
            let cause = format!(
                "the job is pinned to revision {revision}, which the operator did not give it or no longer has"
            );
            return if matches!(current, Resolution::Loading) {
                current
            } else {
                Resolution::Broken(format!("{cause}; see `rayprism mode repin`"))
            };
        };
        match state.earlier.entry(record.revision.clone()).or_insert(Earlier::Wanted) {
            Earlier::Loaded(revision) => {
                let mut revision = revision.clone();
                revision.policy = Policy::from(live_spec.as_ref().map_or(&saved.spec, |(_, spec)| spec));
                Resolution::Ready { guest: self.observed(revision, &record.mode), seal: record.seal.clone() }
            }
            Earlier::Failed(cause) => Resolution::Broken(cause.clone()),
            Earlier::Wanted | Earlier::Loading => {
                self.modes.wanted.notify_one();
                Resolution::Loading
            }
        }
    }
}

//! Which policies are in force, and what they have found.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use rayprism_api::policy::{Action, Violator};
use rayprism_api::{Kind, Meta, Object, ObjectRef, RayPolicySpec};
use rayprism_core::policy::{Finding, Policies, Policy, PolicyState, Problem, Selection};
use rayprism_runtime::PolicyRevision;

use super::Namespaces;
use crate::clock::Clock;
use crate::engine::Wakeups;
use crate::metrics::{Metrics, PolicyHealth};

/// How long a deleted policy stays in force. Helm, Argo CD and `kubectl replace --force` need a few seconds.
const REPLACEMENT_TIME: SignedDuration = SignedDuration::from_secs(30);

/// Nothing says when a namespace has had its last workload.
const MAX_SELECTIONS: usize = 256;

/// It does no I/O: the cache's changes and the store fill it.
pub(crate) struct PolicyCatalog {
    pub is_enabled: bool,
    pub namespaces: Namespaces,
    pub wakeups: Arc<Wakeups>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Whether it is known which policies were deleted just before this process started.
    is_open: bool,
    /// These policies have a saved revision, and have yet to be looked for in a list.
    saved: Vec<String>,
    entries: BTreeMap<String, Entry>,
    /// By namespace, with the version of it that each is for. Every reconcile needs one, and they seldom change.
    selections: HashMap<String, (Arc<Object>, Selection)>,
    /// By workload, with the name of the job or pool that owns it, if any. One with no findings is left out.
    findings: BTreeMap<ObjectRef, (String, Vec<Finding>)>,
    /// By job.
    approvals: HashMap<ObjectRef, u64>,
}

struct Entry {
    uid: String,
    policy: Arc<Policy>,
    loaded: LoadedPolicy,
}

/// What has come of loading a policy.
#[derive(Clone, Default)]
pub(crate) struct LoadedPolicy {
    /// Of the spec that was last tried.
    pub generation: i64,
    /// The last good one.
    pub revision: Option<PolicyRevision>,
    pub error: Option<String>,
}

/// What one policy has found, over all workloads.
#[derive(Default)]
pub(crate) struct Tally {
    pub violators: Vec<Violator>,
    /// The reason and the message of each fault.
    pub faults: Vec<(&'static str, String)>,
}

impl Entry {
    /// A rule that has been tightened holds from then on, so work waits for the new spec to load.
    fn update_state(&mut self) {
        let LoadedPolicy {
            generation,
            revision,
            error,
        } = &self.loaded;
        Arc::make_mut(&mut self.policy).state = match (revision, error) {
            _ if *generation < self.policy.generation => PolicyState::Loading,
            (Some(revision), _) => PolicyState::Ready(Arc::new(revision.clone())),
            (None, Some(error)) => PolicyState::Broken(format!("it has not loaded: {error}")),
            (None, None) => PolicyState::Loading,
        };
    }
}

impl State {
    /// Takes in that the policies have been listed. One that has a saved revision but no longer exists was deleted so
    /// recently that it may be about to be replaced, and what it covered is no longer known.
    fn hold_missing(&mut self, now: Timestamp) {
        for name in std::mem::take(&mut self.saved) {
            let gone = PolicyState::Broken("it was deleted just before the operator started".to_owned());
            let mut policy = Policy::new(&name, RayPolicySpec::default(), gone);
            policy.expires = now.checked_add(REPLACEMENT_TIME).ok();
            let entry = Entry {
                uid: String::new(),
                policy: policy.into(),
                loaded: LoadedPolicy::default(),
            };
            self.entries.entry(name).or_insert(entry);
            self.selections.clear();
        }
    }
}

impl PolicyCatalog {
    /// Takes in a RayPolicy that has been created or changed.
    pub fn note(&self, object: &Object) {
        let (
            Meta {
                name, uid, generation, ..
            },
            mut state,
        ) = (&object.metadata, self.state.lock());
        let known = state
            .entries
            .get(name)
            .filter(|entry| entry.uid == *uid && entry.policy.expires.is_none());
        if known.is_some_and(|entry| entry.policy.generation == *generation) {
            return;
        }
        let mut policy = Policy::new(name, object.field("spec"), PolicyState::Loading);
        policy.generation = *generation;
        let mut entry = Entry {
            uid: uid.clone(),
            policy: policy.into(),
            loaded: known.map(|it| it.loaded.clone()).unwrap_or_default(),
        };
        entry.update_state();
        state.entries.insert(name.clone(), entry);
        self.take_effect(state);
    }

    pub fn note_deletion(&self, name: &str) {
        let (mut state, now) = (self.state.lock(), self.clock.now());
        state.entries.retain(|known, Entry { policy, .. }| {
            let was_in_force = policy.is_enforced() && !matches!(policy.state, PolicyState::Broken(_));
            policy
                .expires
                .map_or(known != name || was_in_force, |expires| expires > now)
        });
        state
            .entries
            .entry(name.to_owned())
            .and_modify(|entry| Arc::make_mut(&mut entry.policy).expires = now.checked_add(REPLACEMENT_TIME).ok());
        self.take_effect(state);
    }

    /// `saved` names the policies that have a saved revision.
    pub(super) fn open<'a>(&self, saved: impl IntoIterator<Item = &'a str>) {
        let is_readable = self.unreadable().is_none();
        let mut state = self.state.lock();
        if self.is_enabled {
            state.saved = saved.into_iter().map(String::from).collect();
        }
        if is_readable {
            state.hold_missing(self.clock.now());
        }
        state.is_open = true;
        self.take_effect(state);
    }

    pub fn publish(&self, policy: &Meta, mut loaded: LoadedPolicy) {
        let (metrics, name) = (self.metrics.clone(), policy.name.clone());
        if let Some(revision) = &mut loaded.revision {
            revision.observer = Some(Arc::new(move |_, fault, usage| {
                metrics.policy_call(&name, fault, usage)
            }));
        }
        let mut state = self.state.lock();
        if let Some(entry) = state
            .entries
            .get_mut(&policy.name)
            .filter(|entry| entry.uid == policy.uid)
        {
            entry.loaded = loaded;
            entry.update_state();
        }
        self.take_effect(state);
    }

    /// For each change to the entries.
    fn take_effect(&self, mut state: MutexGuard<State>) {
        state.selections.clear();
        drop(state);
        self.wake_workloads();
    }

    pub(super) fn loaded(&self, name: &str) -> LoadedPolicy {
        self.state
            .lock()
            .entries
            .get(name)
            .map(|entry| entry.loaded.clone())
            .unwrap_or_default()
    }

    pub(super) fn revisions(&self) -> Vec<String> {
        let state = self.state.lock();
        let live = state.entries.values().filter(|entry| entry.policy.expires.is_none());
        live.filter_map(|entry| Some(entry.loaded.revision.as_ref()?.name.clone()))
            .collect()
    }

    fn wake_workloads(&self) {
        let kinds = [
            Kind::RAY_JOB,
            Kind::RAY_CLUSTER,
            Kind::RAY_SERVICE,
            Kind::RAY_CLUSTER_POOL,
        ];
        kinds.iter().for_each(|kind| self.wakeups.wake_all(kind));
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().entries.is_empty()
    }

    /// Without their CRD there simply are none, but any other failure may hide some.
    pub fn unreadable(&self) -> Option<String> {
        let error = self
            .namespaces
            .client
            .watches
            .refusal(&Kind::RAY_POLICY)
            .filter(|error| error.code != 404)?;
        Some(format!("the operator cannot list RayPolicies: {error}"))
    }

    /// Replaces what has been found in a workload. `owner` is the name of the job or pool that owns it.
    pub fn report(&self, workload: &ObjectRef, owner: &str, findings: Vec<Finding>) {
        let mut state = self.state.lock();
        let earlier = match findings.is_empty() {
            true => state.findings.remove(workload),
            false => state
                .findings
                .insert(workload.clone(), (owner.to_owned(), findings.clone())),
        };
        drop(state);
        let earlier = earlier.unwrap_or_default().1;
        if earlier != findings {
            earlier
                .iter()
                .chain(&findings)
                .for_each(|it| self.wakeups.wake(Kind::RAY_POLICY.named("", &it.policy)));
        }
    }

    pub fn set_approval(&self, job: &ObjectRef, approval: Option<u64>) {
        let approvals = &mut self.state.lock().approvals;
        match approval {
            Some(approval) => approvals.insert(job.clone(), approval),
            None => approvals.remove(job),
        };
    }

    pub fn tally(&self, policy: &str) -> Tally {
        let (state, mut tally) = (self.state.lock(), Tally::default());
        let first = |workload: &ObjectRef| {
            state
                .findings
                .get(workload)?
                .1
                .iter()
                .find(|finding| finding.policy == policy)
        };
        for (workload @ ObjectRef { kind, namespace, name }, (owner, _)) in &state.findings {
            // A cluster counts for itself only if its owner does not.
            let owners =
                [Kind::RAY_JOB, Kind::RAY_SERVICE, Kind::RAY_CLUSTER_POOL].map(|kind| kind.named(namespace, owner));
            match first(workload)
                .filter(|_| owners.iter().all(|owner| first(owner).is_none()))
                .map(|it| &it.problem)
            {
                Some(Problem::Violation { violation, .. }) => tally.violators.push(Violator {
                    kind: kind.kind.to_string(),
                    namespace: namespace.clone(),
                    name: name.clone(),
                    field: violation.field.clone(),
                    message: violation.message.clone(),
                }),
                Some(Problem::Fault(fault)) => tally
                    .faults
                    .push((fault.reason(), format!("On {} {namespace}/{name}, {fault}", kind.kind))),
                None => {}
            }
        }
        tally
    }

    /// Of each policy that this operator has tried to load.
    pub fn health(&self) -> Vec<PolicyHealth> {
        let state = self.state.lock();
        let tried = state
            .entries
            .values()
            .filter(|entry| entry.loaded.generation > 0 && entry.policy.expires.is_none());
        let tried: Vec<(String, Action, bool)> = tried
            .map(|it| (it.policy.name.clone(), it.policy.spec.action, it.loaded.error.is_none()))
            .collect();
        drop(state);
        let health = |(name, action, is_ready): (String, Action, bool)| {
            let Tally { violators, faults } = self.tally(&name);
            PolicyHealth {
                name,
                action,
                is_ready,
                violations: violators.len(),
                faults: faults.len(),
            }
        };
        tried.into_iter().map(health).collect()
    }
}

impl Policies for PolicyCatalog {
    fn select(&self, workload: &Meta) -> Selection {
        if let Some(cause) = self.unreadable() {
            return Selection::unknown(cause);
        }
        let (mut state, now) = (self.state.lock(), self.clock.now());
        // The right to list may have come only now.
        state.hold_missing(now);
        let State {
            is_open,
            entries,
            selections,
            ..
        } = &mut *state;
        let in_force = || {
            entries
                .values()
                .map(|entry| &entry.policy)
                .filter(|it| it.expires.is_none_or(|time| time > now))
        };
        if self.is_enabled && !*is_open {
            return Selection::unknown("the policies are loading".to_owned());
        } else if in_force().next().is_none() {
            return Selection::default();
        }
        let selectors = in_force()
            .filter(|policy| policy.is_enforced())
            .flat_map(|policy| &policy.spec.namespace_selector);
        if let Some(error) = self.namespaces.unreadable_for(selectors) {
            return Selection::unknown(format!(
                "the operator cannot list the namespaces that policies select: {error}"
            ));
        }
        let Some(namespace) = self.namespaces.get(&workload.namespace) else {
            // Namespaces are watched only once a policy exists.
            return match in_force().all(|policy| policy.expires.is_some()) {
                true => Selection::of(in_force(), workload, &Meta::default()),
                false => Selection::unknown(format!(
                    "the operator has yet to see the namespace {}",
                    workload.namespace
                )),
            };
        };
        if let Some((_, known)) = selections
            .get(&workload.namespace)
            .filter(|(of, _)| Arc::ptr_eq(of, &namespace))
        {
            return known.clone();
        }
        let selection = Selection::of(in_force(), workload, &namespace.metadata);
        if in_force().all(|policy| policy.expires.is_none() && policy.spec.object_selector.is_none()) {
            (selections.len() >= MAX_SELECTIONS).then(|| selections.clear());
            selections.insert(workload.namespace.clone(), (namespace, selection.clone()));
        }
        selection
    }

    fn approval(&self, job: &Meta) -> Option<u64> {
        self.state
            .lock()
            .approvals
            .get(&Kind::RAY_JOB.named(&job.namespace, &job.name))
            .copied()
    }

    fn exists(&self, name: &str) -> bool {
        self.unreadable().is_some()
            || self
                .state
                .lock()
                .entries
                .get(name)
                .is_some_and(|entry| entry.policy.expires.is_none())
    }
}

//! Which policies are in force, and which of them cover a workload.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, MutexGuard};
use rayprism_api::{Kind, Meta, Object, RayPolicySpec};
use rayprism_core::guests::Serving;
use rayprism_core::policy::{Policy, PolicyState, Selection};
use rayprism_core::{Cause, CauseKind};
use rayprism_runtime::PolicyRevision;

use crate::clock::Clock;
use crate::engine::Wakeups;
use crate::guests::catalog::GuestCatalog;
use crate::guests::namespaces::Namespaces;
use crate::metrics::Metrics;

/// A deleted policy stays in force for this long, in case it is being replaced. Helm, Argo CD and
/// `kubectl replace --force` need a few seconds.
const REPLACEMENT_TIME: SignedDuration = SignedDuration::from_secs(30);

/// The remembered selections are dropped once there are this many, since nothing says when a namespace has had its
/// last workload.
const MAX_SELECTIONS: usize = 256;

const WORKLOAD_KINDS: [Kind; 4] = [
    Kind::RAY_JOB,
    Kind::RAY_CLUSTER,
    Kind::RAY_SERVICE,
    Kind::RAY_CLUSTER_POOL,
];

/// The RayPolicies that exist or were just deleted, each with its guest. It does no I/O.
///
/// A policy is in force from the moment that the cache has it. Until its guest has loaded, new work waits.
pub(crate) struct PoliciesInForce {
    /// This has the guests of the policies that exist. It changes only while `state` is locked.
    pub guests: GuestCatalog<PolicyRevision>,
    namespaces: Namespaces,
    wakeups: Arc<Wakeups>,
    metrics: Arc<Metrics>,
    clock: Clock,
    /// Whether RayPolicies count at all.
    is_enabled: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether it is known which policies were deleted just before this process started.
    is_open: bool,
    /// These policies have a saved revision, and have yet to be looked for in a list.
    unconfirmed: Vec<String>,
    /// The key is the policy's name.
    entries: BTreeMap<String, Entry>,
    /// The key is the namespace's name. Every reconcile needs a selection, and they seldom change.
    selections: HashMap<String, RememberedSelection>,
}

struct Entry {
    uid: String,
    policy: Arc<Policy>,
}

struct RememberedSelection {
    /// The version of the namespace that it was made for.
    namespace: Arc<Object>,
    selection: Selection,
}

impl PoliciesInForce {
    pub fn new(
        namespaces: Namespaces,
        wakeups: Arc<Wakeups>,
        metrics: Arc<Metrics>,
        clock: Clock,
        is_enabled: bool,
    ) -> Self {
        Self {
            guests: GuestCatalog::new(namespaces.client.clone()),
            namespaces,
            wakeups,
            metrics,
            clock,
            is_enabled,
            state: Mutex::default(),
        }
    }

    /// Lets `select` answer from here on, and wakes every workload. `saved` names the policies that have a saved
    /// revision. `hold_missing` deals with those that no longer exist, as soon as the policies can be listed.
    pub fn open(&self, saved: Vec<String>) {
        let is_listed = self.guests.check_listed().is_ok();
        let mut state = self.state.lock();
        if self.is_enabled {
            state.unconfirmed = saved;
        }
        if is_listed {
            state.hold_missing(self.clock.now());
        }
        state.is_open = true;
        self.announce_change(state);
    }

    /// Puts a RayPolicy that has been created or changed in force, and wakes every workload. The policy counts as
    /// loading until `publish` brings its present spec. A change that keeps the generation does nothing.
    pub fn note(&self, object: &Object) {
        let metadata = &object.metadata;
        let mut state = self.state.lock();
        match state.entries.get(&metadata.name) {
            Some(known) if known.uid == metadata.uid && !known.is_deleted() => {
                if known.policy.generation == metadata.generation {
                    return;
                }
            }
            // A new policy does not inherit the guest of one that had its name.
            _ => self.guests.remove(&metadata.name),
        }
        let serving = self.guests.get(&metadata.name).unwrap_or_default();
        let policy_state = state_of(metadata.generation, &serving);
        let mut policy = Policy::new(&metadata.name, object.field("spec"), policy_state);
        policy.generation = metadata.generation;
        if let Some(created) = &metadata.creation_timestamp {
            policy.created = created.0;
        }
        let entry = Entry {
            uid: metadata.uid.clone(),
            policy: Arc::new(policy),
        };
        state.entries.insert(metadata.name.clone(), entry);
        self.announce_change(state);
    }

    /// Notes that a RayPolicy has been deleted, and wakes every workload. A policy that is enforced and not broken
    /// stays in force for `REPLACEMENT_TIME`. Any other goes at once.
    pub fn note_deletion(&self, name: &str) {
        let mut state = self.state.lock();
        let now = self.clock.now();
        // The policy's entry keeps its own reference to the guest.
        self.guests.remove(name);
        // This drops the policies that were deleted earlier, and have expired.
        state.entries.retain(|_, entry| entry.is_in_force(now));
        if let Some(entry) = state.entries.get_mut(name) {
            let is_broken = matches!(entry.policy.state, PolicyState::Broken(_));
            let was_enforcing = entry.policy.is_enforced() && !is_broken;
            // An entry from `hold_missing` is broken and already deleted. It stays too, and its time starts over.
            if was_enforcing || entry.is_deleted() {
                Arc::make_mut(&mut entry.policy).expires = now.checked_add(REPLACEMENT_TIME).ok();
            } else {
                state.entries.remove(name);
            }
        }
        self.announce_change(state);
    }

    /// Puts in force what the RayPolicy `name` has loaded, unless another policy has taken that name or it has gone.
    /// Wakes every workload in either case.
    pub fn publish(&self, name: &str, serving: &Serving<PolicyRevision>) {
        let serving = self.metered(name, serving.clone());
        let mut state = self.state.lock();
        if let Some(entry) = state.entries.get_mut(name)
            && entry.uid == serving.uid
        {
            let policy = Arc::make_mut(&mut entry.policy);
            policy.state = state_of(policy.generation, &serving);
            if !entry.is_deleted() {
                self.guests.insert(name, serving);
            }
        }
        self.announce_change(state);
    }

    /// Has each call of the guest counted in the metrics.
    fn metered(&self, name: &str, mut serving: Serving<PolicyRevision>) -> Serving<PolicyRevision> {
        if let Some(main) = &mut serving.main {
            let metrics = self.metrics.clone();
            let name = name.to_owned();
            main.guest.observer = Some(Arc::new(move |_, fault, usage| {
                metrics.policy_call(&name, fault, usage);
            }));
        }
        serving
    }

    /// Drops the remembered selections, releases the lock, and wakes every workload to be reviewed again.
    fn announce_change(&self, mut state: MutexGuard<State>) {
        state.selections.clear();
        drop(state);
        for kind in &WORKLOAD_KINDS {
            self.wakeups.wake_all(kind);
        }
    }

    /// Says whether no policy is known. One that was deleted counts until its entry is dropped, even once it has
    /// expired.
    pub fn is_empty(&self) -> bool {
        self.state.lock().entries.is_empty()
    }

    /// Says whether a RayPolicy of that name exists.
    pub fn contains(&self, name: &str) -> bool {
        let state = self.state.lock();
        state.entries.get(name).is_some_and(|entry| !entry.is_deleted())
    }

    /// Returns the policies that exist, in the order of their names.
    pub fn existing(&self) -> Vec<Arc<Policy>> {
        let state = self.state.lock();
        let existing = state.entries.values().filter(|entry| !entry.is_deleted());
        existing.map(|entry| entry.policy.clone()).collect()
    }

    /// Returns the policies in force that cover a workload, which may include some that were just deleted. Fails with
    /// the cause of the wait if that cannot be known yet.
    pub fn select(&self, workload: &Meta) -> Result<Selection, Cause> {
        self.guests.check_listed()?;
        let mut state = self.state.lock();
        let now = self.clock.now();
        // The right to list may have come only just now.
        state.hold_missing(now);
        if self.is_enabled && !state.is_open {
            return Err(CauseKind::Loading.because("the policies are loading"));
        }
        if state.in_force(now).next().is_none() {
            return Ok(Selection::default());
        }

        let enforced = state.in_force(now).filter(|policy| policy.is_enforced());
        let selectors = enforced.filter_map(|policy| policy.spec.namespace_selector.as_ref());
        if let Err(error) = self.namespaces.check_can_evaluate(selectors) {
            let message = format!("the operator cannot list the namespaces that policies select: {error}");
            return Err(CauseKind::OperatorForbidden.because(message));
        }
        if let Some(namespace) = self.namespaces.get(&workload.namespace) {
            return Ok(state.select_in(namespace, workload, now));
        }
        // Namespaces are watched only once a policy exists. If all that are in force have been deleted, the namespace
        // may never be seen, so it counts as having no labels.
        if state.in_force(now).all(|policy| policy.expires.is_some()) {
            return Ok(Selection::of(state.in_force(now), workload, &Meta::default()));
        }
        let message = format!("the operator has yet to see the namespace {}", workload.namespace);
        Err(CauseKind::Loading.because(message))
    }
}

impl State {
    fn in_force(&self, now: Timestamp) -> impl Iterator<Item = &Arc<Policy>> {
        let entries = self.entries.values().filter(move |entry| entry.is_in_force(now));
        entries.map(|entry| &entry.policy)
    }

    /// Returns the selection for a workload in `namespace`, and remembers it if it holds for all workloads there.
    fn select_in(&mut self, namespace: Arc<Object>, workload: &Meta, now: Timestamp) -> Selection {
        if let Some(remembered) = self.selections.get(&workload.namespace)
            && Arc::ptr_eq(&remembered.namespace, &namespace)
        {
            return remembered.selection.clone();
        }
        let selection = Selection::of(self.in_force(now), workload, &namespace.metadata);
        let depends_only_on_namespace = self
            .in_force(now)
            .all(|policy| policy.expires.is_none() && policy.spec.object_selector.is_none());
        if depends_only_on_namespace {
            if self.selections.len() >= MAX_SELECTIONS {
                self.selections.clear();
            }
            let remembered = RememberedSelection {
                namespace,
                selection: selection.clone(),
            };
            self.selections.insert(workload.namespace.clone(), remembered);
        }
        selection
    }

    /// Empties `unconfirmed`, and so must be called only once the policies have been listed. Each of those names that
    /// has no entry gets a broken policy, which makes all new work wait for `REPLACEMENT_TIME`.
    ///
    /// Such a policy has a saved revision but no longer exists. So it was deleted recently and may be about to be
    /// replaced, and what it covered is no longer known.
    fn hold_missing(&mut self, now: Timestamp) {
        for name in std::mem::take(&mut self.unconfirmed) {
            let gone = PolicyState::Broken("it was deleted just before the operator started".to_owned());
            let mut policy = Policy::new(&name, RayPolicySpec::default(), gone);
            policy.expires = now.checked_add(REPLACEMENT_TIME).ok();
            let entry = Entry {
                uid: String::new(),
                policy: Arc::new(policy),
            };
            self.entries.entry(name).or_insert(entry);
            self.selections.clear();
        }
    }
}

impl Entry {
    fn is_deleted(&self) -> bool {
        self.policy.expires.is_some()
    }

    fn is_in_force(&self, now: Timestamp) -> bool {
        self.policy.expires.is_none_or(|expires| expires > now)
    }
}

/// Returns the state of a policy whose spec has that generation. Once that spec has been tried, the policy is ready if
/// it has any revision, even if that is only the last good one.
fn state_of(generation: i64, serving: &Serving<PolicyRevision>) -> PolicyState {
    // A rule that has been tightened holds from then on, so work waits for the new spec to load.
    if serving.generation < generation {
        return PolicyState::Loading;
    }
    match (&serving.main, &serving.error) {
        (Some(main), _) => PolicyState::Ready(Arc::new(main.guest.clone())),
        (None, Some(error)) => PolicyState::Broken(format!("it has not loaded: {error}")),
        (None, None) => PolicyState::Loading,
    }
}

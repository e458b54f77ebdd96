//! Reconciling RayPolicies: loading what a spec names, and reporting what the other controllers have found.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::condition::{HEALTHY, READY, SERVING};
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Meta, Object, ObjectRef, RayPolicySpec as Spec, RayPolicyStatus as Status};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Limit, Next, Wakeups, Writer};
use crate::guests::{LoadedPolicy, Reload, Store, Tally};
use crate::kube::Result;
use crate::kube::cache::{CachedClient, Change, Item};

const LISTED_VIOLATORS: usize = 20;
/// Findings come in bursts, since a change of policy wakes every workload.
const FINDINGS_DELAY: SignedDuration = SignedDuration::from_secs(2);

pub(crate) struct PolicyController {
    pub store: Arc<Store>,
}

#[derive(Default)]
pub(crate) struct State {
    reload: Reload,
    /// `None` until the last good revision has been looked for.
    loaded: Option<LoadedPolicy>,
    reason: &'static str,
    /// Until then, the status keeps the findings that it has.
    quiet_until: Timestamp,
    /// Operators for different namespaces may share a policy. Each writes only its own changes, or they would never stop.
    reported: Option<Status>,
}

impl Controller for PolicyController {
    const KIND: Kind = Kind::RAY_POLICY;
    type State = State;

    /// The operator runs without this kind's CRD.
    fn required_kinds(&self) -> Vec<Kind> {
        Vec::new()
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        let (Some(Item::Other(object)), policies) = (change.item(), &self.store.policies) else {
            return;
        };
        if object.kind == Self::KIND {
            if change.new.is_some() {
                policies.note(object)
            } else {
                policies.note_deletion(&object.metadata.name)
            }
            wakeups.wake(object.reference());
        } else if object.kind == Kind::NAMESPACE && policies.namespaces.watched.contains(&object.metadata.name) {
            wakeups.wake_all(&Self::KIND);
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> State {
        State {
            reload: Reload::new(wake),
            reason: "Loaded",
            ..State::default()
        }
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("resource", kind = &*target.kind.kind, name = target.name)
    }

    fn limit(&self, _target: &ObjectRef) -> Limit {
        Limit::None
    }

    async fn reconcile(self: &Arc<Self>, state: &mut State, writer: Writer<'_>) -> Result<Next> {
        let Writer {
            applier,
            target,
            resource: Item::Other(object),
            ..
        } = writer
        else {
            return Ok(Next::Never);
        };
        let (CachedClient { api, cache, watches }, store) = (&applier.client, &self.store);
        let (metadata, spec) = (&object.metadata, object.field::<Spec>("spec"));
        _ = watches.ensure(&Kind::NAMESPACE).await;
        if !store.catalog.is_open() || !store.policies.namespaces.may_select(spec.namespace_selector.as_ref()) {
            return Ok(Next::OnChange(None));
        }
        if state.loaded.is_none() {
            self.restore(state, &object, &spec).await;
        }
        if state.reload.take_due(metadata.generation, [&spec.source], store) {
            self.load(state, metadata, &spec).await;
        }

        // Loading can take minutes, in which the resource may have moved on.
        let is_same = |now: &Meta| (&now.uid, now.generation) == (&metadata.uid, metadata.generation);
        let Some(object) = cache
            .get(target)
            .and_then(Item::try_as_other)
            .filter(|now| is_same(&now.metadata))
        else {
            return Ok(Next::Now);
        };
        let (stored, now) = (object.field("status"), store.clock.now());
        let mut status = self.status(state, state.reported.as_ref().unwrap_or(&stored));
        let is_quiet = now < state.quiet_until;
        if !is_quiet {
            add_findings(&mut status, store.policies.tally(&target.name), now);
        }
        if status != stored && state.reported.as_ref() != Some(&status) {
            cache.learn(
                &target.kind,
                &api.set_status(target, &object.metadata.resource_version, &status)
                    .await?,
            );
            state.quiet_until = now.saturating_add(FINDINGS_DELAY).unwrap_or(now);
        }
        state.reported = Some(status);
        Ok(Next::OnChange(
            state
                .reload
                .retry_at()
                .into_iter()
                .chain(is_quiet.then_some(state.quiet_until))
                .min(),
        ))
    }
}

impl PolicyController {
    /// After a restart, the last good revision is in force until the spec has loaded again.
    async fn restore(&self, state: &mut State, object: &Object, spec: &Spec) {
        let (metadata, stored, now) = (
            &object.metadata,
            object.field::<Status>("status"),
            self.store.clock.now(),
        );
        let saved = self.store.load_saved_policy(&stored.revision).await;
        let mut revision = state.reload.note_last_good(&stored.revision, saved);
        let is_current = stored.observed_generation == metadata.generation && stored.conditions.is_true(READY);
        if let Some(revision) = revision.as_mut().filter(|_| is_current) {
            revision.limits = (&spec.limits).into();
            // A restart must not move a policy to whatever its tag has come to mean.
            state.reload.generation = if spec.source.oci.is_some() {
                metadata.generation
            } else {
                0
            };
        }
        let generation = if revision.is_some() {
            stored.observed_generation
        } else {
            0
        };
        self.store.policies.publish(
            metadata,
            state
                .loaded
                .insert(LoadedPolicy {
                    generation,
                    revision,
                    error: None,
                })
                .clone(),
        );
        state.quiet_until = now.saturating_add(FINDINGS_DELAY).unwrap_or(now);
    }

    async fn load(&self, state: &mut State, metadata: &Meta, spec: &Spec) {
        let (outcome, policy) = (self.store.load_policy(&metadata.name, spec).await, &metadata.name);
        let loaded = state.loaded.get_or_insert_default();
        if outcome.is_err()
            && let Some(awaited) = state.reload.awaited_revision.clone()
        {
            loaded.revision = state
                .reload
                .note_last_good(&awaited, self.store.load_saved_policy(&awaited).await);
        }
        state.reason = state.reload.note(outcome.as_ref().err(), self.store.clock.now());
        (loaded.generation, loaded.error) = (metadata.generation, outcome.as_ref().err().map(ToString::to_string));
        match &outcome {
            Ok((revision, _)) => {
                tracing::info!(policy, revision = revision.name, "loaded a policy");
                loaded.revision = Some(revision.clone());
            }
            Err(cause) => tracing::warn!(policy, reason = state.reason, %cause, "cannot load a policy"),
        }
        // While `outcome` still keeps its revision from being collected.
        self.store.policies.publish(metadata, loaded.clone());
    }

    fn status(&self, state: &State, earlier: &Status) -> Status {
        let (
            LoadedPolicy {
                generation,
                revision,
                error,
            },
            now,
        ) = (state.loaded.clone().unwrap_or_default(), self.store.clock.now());
        let mut status = Status {
            observed_generation: generation,
            ..earlier.clone()
        };
        let describe = |it: &rayprism_runtime::PolicyRevision| {
            (
                it.name.clone(),
                it.module.descriptor.name.clone(),
                it.module.descriptor.version.clone(),
                it.module.digest.to_string(),
            )
        };
        (status.revision, status.guest, status.version, status.digest) =
            revision.as_ref().map(describe).unwrap_or_default();
        // A revision that the status does not name is collected.
        if let Some(awaited) = &state.reload.awaited_revision {
            status.revision.clone_from(awaited);
        }
        status.conditions.set(
            READY,
            error.is_none(),
            state.reason,
            &keep_start(error.as_deref().unwrap_or_default(), 4096),
            now,
        );
        let serving = match (&revision, error) {
            (Some(_), None) => "Current",
            (Some(_), Some(_)) => "LastGoodRevision",
            (None, _) => "NoRevision",
        };
        status.conditions.set(SERVING, revision.is_some(), serving, "", now);
        status
    }
}

fn add_findings(status: &mut Status, Tally { mut violators, faults }: Tally, now: Timestamp) {
    status.violations = violators.len().try_into().unwrap_or(i32::MAX);
    violators.truncate(LISTED_VIOLATORS);
    status.violators = violators;
    match faults.first() {
        _ if status.revision.is_empty() => status.conditions.remove(HEALTHY),
        Some((reason, first)) => status.conditions.set(
            HEALTHY,
            false,
            reason,
            &format!("It fails on {} workload(s). {first}", faults.len()),
            now,
        ),
        None => status.conditions.set(HEALTHY, true, "CallsSucceed", "", now),
    }
}

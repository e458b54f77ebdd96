//! Reconciling SubmissionModes: loading what a spec names, and reporting on it.

use std::sync::Arc;

use rayprism_api::condition::{CANARY_STOPPED, READY, SERVING};
use rayprism_api::guest::Guest;
use rayprism_api::mode::Source;
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, SubmissionModeSpec as Spec, SubmissionModeStatus as Status};
use rayprism_runtime::{Digest, Permissions, Revision};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Limit, Next, Wakeups, Writer};
use crate::guests::blob::FetchError;
use crate::guests::{Catalog, Reload, Serving, Store};
use crate::kube::Result;
use crate::kube::cache::{CachedClient, Change, Item};

pub(crate) struct ModeController {
    pub catalog: Arc<Catalog>,
    pub store: Arc<Store>,
}

#[derive(Default)]
pub(crate) struct State {
    reload: Reload,
    serving: Serving,
    /// Of the canary that `serving` has.
    canary_hash: String,
    /// The reason and the message with which it has stopped.
    canary_objection: Option<(String, String)>,
    reason: &'static str,
    /// Operators for different namespaces may share a mode. Each writes only its own changes, or they would never stop.
    reported: Option<Status>,
}

impl Controller for ModeController {
    const KIND: Kind = Kind::SUBMISSION_MODE;
    type State = State;

    /// The operator runs without this kind's CRD.
    fn required_kinds(&self) -> Vec<Kind> {
        Vec::new()
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::Other(it)) if it.kind == Self::KIND => wakeups.wake(it.reference()),
            Some(Item::Other(it))
                if it.kind == Kind::NAMESPACE && self.catalog.namespaces.watched.contains(&it.metadata.name) =>
            {
                wakeups.wake_all(&Self::KIND);
            }
            _ => {}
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

    fn forget(&self, target: &ObjectRef) {
        self.catalog.withdraw(&target.name);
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
        let CachedClient { api, cache, watches } = &applier.client;
        if !self.catalog.is_open() {
            return Ok(Next::OnChange(None));
        }
        let (metadata, spec) = (&object.metadata, object.field::<Spec>("spec"));
        if spec.namespace_selector.is_some() {
            _ = watches.ensure(&Kind::NAMESPACE).await;
        }
        if !self.catalog.namespaces.may_select(spec.namespace_selector.as_ref()) {
            return Ok(Next::OnChange(None));
        }
        if metadata.uid != state.serving.uid {
            self.restore(state, &object, &spec).await;
        }
        if state.reload.take_due(metadata.generation, sources(&spec), &self.store) {
            self.load(state, &target.name, &spec).await;
        }
        self.judge_canary(state, &target.name, &spec);

        // Loading can take minutes, in which the resource may have moved on.
        let is_same = |now: &Meta| (&now.uid, now.generation) == (&metadata.uid, metadata.generation);
        let object = cache
            .get(target)
            .and_then(Item::try_as_other)
            .filter(|now| is_same(&now.metadata));
        let Some(object) = object else { return Ok(Next::Now) };
        let stored = object.field("status");
        let status = self.status(state, &target.name, &spec, state.reported.as_ref().unwrap_or(&stored));
        if status != stored && state.reported.as_ref() != Some(&status) {
            cache.learn(
                &target.kind,
                &api.set_status(target, &object.metadata.resource_version, &status)
                    .await?,
            );
        }
        state.reported = Some(status);
        Ok(Next::OnChange(state.reload.retry_at()))
    }
}

impl ModeController {
    /// After a restart, the last good revisions serve until the spec has loaded again.
    async fn restore(&self, state: &mut State, object: &Object, spec: &Spec) {
        let (metadata, stored) = (&object.metadata, object.field::<Status>("status"));
        let main = state
            .reload
            .note_last_good(&stored.revision, self.load_saved(&stored.revision, spec).await);
        let canary = self
            .load_saved(&stored.canary_revision, spec)
            .await
            .ok()
            .zip(spec.canary.clone());
        // A restart must not move a mode to whatever its tag has come to mean.
        let is_whole = main.is_some() && canary.is_some() == spec.canary.is_some();
        let is_current = stored.observed_generation == metadata.generation && stored.conditions.is_true(READY);
        if is_whole && is_current && sources(spec).all(|source| source.oci.is_some()) {
            state.reload.generation = metadata.generation;
        }
        state.serving = Serving {
            uid: metadata.uid.clone(),
            main,
            canary,
            ..Serving::default()
        };
        state.canary_hash = stored.stopped_canary;
        state.canary_objection = stored
            .conditions
            .get(CANARY_STOPPED)
            .map(|it| (it.reason.clone(), it.message.clone()));
        self.publish(state, &metadata.name, spec);
    }

    async fn load_saved(&self, name: &str, spec: &Spec) -> Result<Revision, FetchError> {
        let mut revision = self.store.load_saved(name).await?;
        revision.permissions = Permissions::from(spec);
        Ok(revision)
    }

    async fn load(&self, state: &mut State, name: &str, spec: &Spec) {
        let mut loaded = self.store.load(spec).await;
        if loaded.is_err()
            && let Some(awaited) = state.reload.awaited_revision.clone()
        {
            state.serving.main = state
                .reload
                .note_last_good(&awaited, self.load_saved(&awaited, spec).await);
        }
        state.reason = state.reload.note(loaded.as_ref().err(), self.store.clock.now());
        match &mut loaded {
            Ok(loaded) => {
                let (main, canary) = (loaded.main.take(), loaded.canary.take().zip(spec.canary.clone()));
                tracing::info!(
                    submission_mode = name,
                    revision = main.as_ref().map(Guest::revision),
                    "loaded a mode"
                );
                state.serving = Serving {
                    main,
                    canary,
                    error: None,
                    ..state.serving.clone()
                };
                state.reason = if spec.disabled { "Disabled" } else { state.reason };
            }
            Err(error) => {
                tracing::warn!(submission_mode = name, reason = state.reason, cause = %error, "cannot load a mode");
                state.serving.error = Some(error.to_string());
            }
        }
        // While `loaded` still keeps its revisions from being collected.
        self.publish(state, name, spec);
    }

    /// A canary that has changed in any way gets a fresh start.
    fn publish(&self, state: &mut State, name: &str, spec: &Spec) {
        let canary = state
            .serving
            .canary
            .as_ref()
            .map(|(revision, spec)| (revision.revision(), spec));
        let hash = canary
            .map(|it| Digest::of(Json::of(&it).text().as_bytes()).hex()[..16].to_owned())
            .unwrap_or_default();
        let has_yet_to_load = canary.is_none() && spec.canary.is_some();
        if !has_yet_to_load && std::mem::replace(&mut state.canary_hash, hash) != state.canary_hash {
            state.canary_objection = None;
            canary.inspect(|(revision, _)| self.catalog.outcomes.reset(name, revision));
        }
        state.serving.is_canary_stopped = state.canary_objection.is_some();
        self.catalog.publish(name, &state.serving);
    }

    fn judge_canary(&self, state: &mut State, name: &str, spec: &Spec) {
        let Serving {
            main: Some(stable),
            canary: Some((canary, _)),
            is_canary_stopped: false,
            ..
        } = &state.serving
        else {
            return;
        };
        if let Some((reason, cause)) = self
            .catalog
            .outcomes
            .objection(name, canary.revision(), stable.revision())
        {
            tracing::warn!(
                submission_mode = name,
                revision = canary.revision(),
                cause,
                "stopped a canary"
            );
            let message = format!(
                "Revision {} takes no new attempts until the canary is changed: {cause}",
                canary.revision()
            );
            state.canary_objection = Some((reason.to_owned(), message));
            self.publish(state, name, spec);
        }
    }

    fn status(&self, state: &State, name: &str, spec: &Spec, stored: &Status) -> Status {
        let Serving {
            main, canary, error, ..
        } = &state.serving;
        let name_of = |revision: Option<&Revision>| revision.map(|it| it.revision().to_owned()).unwrap_or_default();
        let mut status = Status {
            conditions: stored.conditions.clone(),
            observed_generation: state.reload.generation,
            // A revision that the status does not name is not looked for after the next restart.
            revision: state
                .reload
                .awaited_revision
                .clone()
                .unwrap_or_else(|| name_of(main.as_ref())),
            version: main
                .as_ref()
                .map(|main| main.descriptor().version.clone())
                .unwrap_or_default(),
            previous_revision: stored.previous_revision.clone(),
            canary_revision: name_of(canary.as_ref().map(|(revision, _)| revision)),
            ..Status::default()
        };
        if status.revision != stored.revision && !stored.revision.is_empty() {
            status.previous_revision.clone_from(&stored.revision);
        }
        status.revisions = self.catalog.revisions_in_use(name, &state.serving);
        status.jobs = status.revisions.iter().map(|revision| revision.jobs).sum();
        let now = self.store.clock.now();
        status.conditions.set(
            READY,
            error.is_none(),
            state.reason,
            error.as_deref().unwrap_or_default(),
            now,
        );
        let serving = match (main, error) {
            _ if spec.disabled => "Disabled",
            (Some(_), None) => "Current",
            (Some(_), Some(_)) => "LastGoodRevision",
            (None, _) => "NoRevision",
        };
        status
            .conditions
            .set(SERVING, main.is_some() && !spec.disabled, serving, "", now);
        match &state.canary_objection {
            Some((reason, message)) => {
                status.conditions.set(CANARY_STOPPED, true, reason, message, now);
                status.stopped_canary.clone_from(&state.canary_hash);
            }
            None => status.conditions.remove(CANARY_STOPPED),
        }
        status
    }
}

fn sources(spec: &Spec) -> impl Iterator<Item = &Source> {
    spec.source
        .iter()
        .chain(spec.canary.as_ref().map(|canary| &canary.source))
}

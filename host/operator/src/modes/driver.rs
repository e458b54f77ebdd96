//! Passes over a SubmissionMode: loading what its spec names, and reporting on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use rayprism_api::condition::{READY, SERVING};
use rayprism_api::guest::Guest;
use rayprism_api::json::Json;
use rayprism_api::mode::{RevisionStatus, Source, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_api::object::{Kind, Meta, ObjectRef};
use rayprism_core::Backoff;
use rayprism_runtime::{Policy, Revision};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::registry::{Earlier, Serving};
use super::source;
use crate::api::{ApiError, Filter, Scope, WatchEvent};
use crate::cache::Item;
use crate::drive::{Driver, Next, Ticket};
use crate::operator::Context;

const FILE_POLL: Duration = Duration::from_secs(1);

pub(crate) struct ModeDriver {
    wake: Arc<Notify>,
    serving: Serving,
    /// The generation of the spec that was last tried.
    generation: i64,
    /// Set while a failure may pass by itself.
    retry: Option<Backoff>,
    source_changed: Arc<AtomicBool>,
    source_watches: JoinSet<()>,
    reason: &'static str,
    /// Operators for different namespaces may share a mode. Each writes only news of its own, or they would never stop.
    reported: Option<SubmissionModeStatus>,
}

/// Why a spec did not load: a condition's reason, and the cause.
type Failure = (&'static str, String);
const SOURCE_UNAVAILABLE: &str = "SourceUnavailable";
const NOT_SAVED: &str = "RevisionNotSaved";

impl Driver for ModeDriver {
    fn new(wake: Arc<Notify>) -> Self {
        let (source_changed, source_watches) = (Arc::default(), JoinSet::new());
        Self {
            wake,
            serving: Serving::default(),
            generation: 0,
            retry: None,
            source_changed,
            source_watches,
            reason: "Loaded",
            reported: None,
        }
    }

    async fn pass(
        &mut self,
        context: &Arc<Context>,
        target: &ObjectRef,
        _ticket: &mut Ticket,
    ) -> Result<Next, ApiError> {
        let current = || context.cache.get(target).and_then(Item::into_object);
        let Some(object) = current() else {
            context.modes.state.lock().serving.remove(&target.name);
            context.wake_jobs(|_| true);
            return Ok(Next::Gone);
        };
        if !context.modes.state.lock().is_open {
            return Ok(Next::Rest(None));
        }
        let (metadata, spec, stored): (_, SubmissionModeSpec, _) =
            (&object.metadata, object.field("spec"), object.field("status"));
        if spec.namespace_selector.is_some() {
            _ = context.watches.ensure(&Kind::NAMESPACE).await;
        }
        if !context.is_concerned_by(&spec) {
            return Ok(Next::Rest(None));
        }
        if metadata.uid != self.serving.uid {
            *self = Self::new(self.wake.clone());
            self.restore(context, metadata, &spec, &stored).await;
        }
        let is_new = std::mem::replace(&mut self.generation, metadata.generation) != metadata.generation;
        if is_new {
            self.retry = None;
            self.watch_sources(context, &spec);
        }
        let is_due = self.retry.is_some_and(|retry| retry.retry_at <= context.now());
        if self.source_changed.swap(false, Ordering::Relaxed) || is_new || is_due {
            self.load(context, &target.name, &spec).await;
        }

        // Loading can take minutes, in which the resource may have moved on.
        let Some(object) = current()
            .filter(|now| (&now.metadata.uid, now.metadata.generation) == (&metadata.uid, metadata.generation))
        else {
            return Ok(Next::Again);
        };
        let stored = object.field("status");
        let status = self.status(context, &target.name, &spec, self.reported.as_ref().unwrap_or(&stored));
        if status != stored && self.reported.as_ref() != Some(&status) {
            context.cache.learn(
                &target.kind,
                &context.api.set_status(target, &object.metadata.resource_version, &status).await?,
            );
        }
        self.reported = Some(status);
        Ok(Next::Rest(self.retry.map(|retry| retry.retry_at)))
    }
}

impl ModeDriver {
    /// After a restart, the last good revisions serve until the spec has loaded again.
    async fn restore(
        &mut self,
        context: &Context,
        metadata: &Meta,
        spec: &SubmissionModeSpec,
        stored: &SubmissionModeStatus,
    ) {
        let saved = async |name: &str| {
            let mut revision = context.load_saved(name).await.ok()?;
            revision.policy = Policy::from(spec);
            Some(revision)
        };
        let (main, canary) =
            (saved(&stored.revision).await, saved(&stored.canary_revision).await.zip(spec.canary.clone()));
        // A restart must not move a mode to whatever its tag has come to mean.
        let is_whole = main.is_some() && canary.is_some() == spec.canary.is_some();
        let is_current = stored.observed_generation == metadata.generation && stored.conditions.is_true(READY);
        if is_whole && is_current && sources(spec).all(|source| source.oci.is_some()) {
            self.generation = metadata.generation;
        }
        self.serving = Serving { uid: metadata.uid.clone(), main, canary, error: None };
        self.publish(context, &metadata.name);
    }

    async fn load(&mut self, context: &Context, name: &str, spec: &SubmissionModeSpec) {
        let loading = async {
            let Some(source) = spec.source.as_ref().filter(|_| !spec.disabled) else { return Ok((None, None, None)) };
            let main = compile(context, source, &spec.config, spec).await?;
            let canary = match &spec.canary {
                Some(canary) => {
                    Some(compile(context, &canary.source, canary.config.as_ref().unwrap_or(&spec.config), spec).await?)
                }
                None => None,
            };
            let storage = context.modes.storage.lock().await;
            for (revision, component) in [&main].into_iter().chain(&canary) {
                let saved = context.save_revision(revision, component.clone(), spec).await;
                saved.map_err(|error| (NOT_SAVED, format!("cannot save the revision: {error}")))?;
            }
            Ok::<_, Failure>((
                Some(main.0),
                canary.map(|(revision, _)| revision).zip(spec.canary.clone()),
                Some(storage),
            ))
        };
        match loading.await {
            Ok((main, canary, _storage)) => {
                tracing::info!(submission_mode = name, revision = main.as_ref().map(Guest::revision), "loaded a mode");
                self.serving = Serving { uid: self.serving.uid.clone(), main, canary, error: None };
                (self.retry, self.reason) = (None, if spec.disabled { "Disabled" } else { "Loaded" });
                self.publish(context, name);
            }
            Err((reason, cause)) => {
                tracing::warn!(submission_mode = name, reason, cause, "cannot load a mode");
                let mut retry = self.retry.unwrap_or_default();
                retry.fail(context.now());
                (self.retry, self.reason) =
                    ([SOURCE_UNAVAILABLE, NOT_SAVED].contains(&reason).then_some(retry), reason);
                self.serving.error = Some(cause);
                self.publish(context, name);
            }
        }
    }

    fn publish(&self, context: &Context, name: &str) {
        let mut state = context.modes.state.lock();
        // The jobs that are pinned to what served until now carry on without loading it again.
        let replaced = state.serving.insert(name.to_owned(), self.serving.clone()).unwrap_or_default();
        let replaced = replaced.main.into_iter().chain(replaced.canary.map(|(revision, _)| revision));
        state.earlier.extend(replaced.map(|revision| (revision.revision().to_owned(), Earlier::Loaded(revision))));
        drop(state);
        context.wake_jobs(|_| true);
    }

    /// A ConfigMap or a file can change while the spec does not.
    fn watch_sources(&mut self, context: &Context, spec: &SubmissionModeSpec) {
        self.source_watches = JoinSet::new();
        for source in sources(spec) {
            let (changed, wake) = (self.source_changed.clone(), self.wake.clone());
            let ring = move || {
                changed.store(true, Ordering::Relaxed);
                wake.notify_one();
            };
            if let Some(config_map) = &source.config_map {
                let (namespace, filter) =
                    (Some(context.options.own_namespace.clone()), Filter::Named(config_map.name.clone()));
                let events = context.api.watch(&Scope { kind: Kind::CONFIG_MAP, namespace, filter });
                let versions = events.filter(|event| std::future::ready(matches!(event, Ok(WatchEvent::Present(_)))));
                self.source_watches.spawn(versions.map(move |_| ring()).collect());
            } else if let Some(path) = source.file.clone() {
                let stamp = move || std::fs::metadata(&path).ok().map(|file| (file.len(), file.modified().ok()));
                let mut last = stamp();
                self.source_watches.spawn(async move {
                    loop {
                        tokio::time::sleep(FILE_POLL).await;
                        (std::mem::replace(&mut last, stamp()) != last).then(&ring);
                    }
                });
            }
        }
    }

    fn status(
        &self,
        context: &Context,
        name: &str,
        spec: &SubmissionModeSpec,
        stored: &SubmissionModeStatus,
    ) -> SubmissionModeStatus {
        let Serving { main, canary, error, .. } = &self.serving;
        let name_of = |revision: Option<&Revision>| revision.map(|it| it.revision().to_owned()).unwrap_or_default();
        let mut status = SubmissionModeStatus {
            conditions: stored.conditions.clone(),
            observed_generation: self.generation,
            revision: name_of(main.as_ref()),
            version: main.as_ref().map(|main| main.descriptor().version.clone()).unwrap_or_default(),
            canary_revision: name_of(canary.as_ref().map(|(revision, _)| revision)),
            ..SubmissionModeStatus::default()
        };
        let (now, state) = (context.now(), context.modes.state.lock());
        for saved in state.saved.iter().filter(|saved| saved.keeper == context.keeper()) {
            let jobs = state.pins.get(&(name.to_owned(), saved.revision.clone())).copied().unwrap_or(0);
            if jobs > 0 || saved.revision == status.revision || saved.revision == status.canary_revision {
                let (name, version, digest) = (saved.revision.clone(), saved.version.clone(), saved.digest.clone());
                status.revisions.push(RevisionStatus { name, version, digest, jobs });
                status.jobs += jobs;
            }
        }
        status.revisions.sort_by(|one, other| one.name.cmp(&other.name));
        status.conditions.set(READY, error.is_none(), self.reason, error.as_deref().unwrap_or_default(), now);
        let serving = match (main, error) {
            _ if spec.disabled => "Disabled",
            (Some(_), None) => "Current",
            (Some(_), Some(_)) => "LastGoodRevision",
            (None, _) => "NoRevision",
        };
        status.conditions.set(SERVING, main.is_some() && !spec.disabled, serving, "", now);
        status
    }
}

fn sources(spec: &SubmissionModeSpec) -> impl Iterator<Item = &Source> {
    spec.source.iter().chain(spec.canary.as_ref().map(|canary| &canary.source))
}

async fn compile(
    context: &Context,
    source: &Source,
    config: &serde_json::Map<String, serde_json::Value>,
    spec: &SubmissionModeSpec,
) -> Result<(Revision, bytes::Bytes), Failure> {
    let policy = Policy::from(spec);
    let component = source::fetch(context, source, policy.limits.module_bytes)
        .await
        .map_err(|cause| (SOURCE_UNAVAILABLE, cause))?;
    let module = context
        .loader
        .load(component.clone(), policy.limits)
        .await
        .map_err(|error| ("InvalidModule", error.to_string()))?;
    Ok((Revision::new(module, &Json::of(config), policy), component))
}

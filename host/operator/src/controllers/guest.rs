//! Reconciling SubmissionModes and RayPolicies: loading what a spec names, and reporting on it.
//!
//! `rayprism_core::guests::decide` chooses each step. `mode.rs` and `policy.rs` say what the two kinds do differently.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::{Kind, ObjectRef};
use rayprism_core::guests::{
    CanaryFailure, GuestResource, GuestSpec, Load, LoadFailure, LoadOutcome, Memory, Observed, Report, Restore,
    RestoreError, Restored, Serving, Step, decide,
};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Limit, Next, Wakeups, Writer};
use crate::guests::{Loadable, Namespaces, SourceWatches, Store};
use crate::kube::Result;
use crate::kube::cache::{CachedClient, Change, Item};

/// The catalog through which one kind's guests reach the workloads. In each method, `name` is a resource's name.
pub(crate) trait Publisher: Send + Sync + 'static {
    type Spec: GuestSpec;
    type Guest: Loadable<Spec = Self::Spec>;

    /// Says whether the namespaces must be watched for the sake of a resource with that spec.
    fn needs_namespaces(&self, spec: &Self::Spec) -> bool;

    /// Notes a change to a resource as soon as the cache has it, on a standby too.
    fn note_change(&self, _change: &Change) {}

    /// Gives what a resource has loaded to the workloads.
    fn offer(&self, name: &str, serving: &Serving<Self::Guest>);

    /// Notes that a reconcile has found a resource gone.
    fn forget(&self, _name: &str) {}

    /// Returns how the workloads have fared with a resource, for its status.
    fn observe_usage(&self, name: &str, serving: &Serving<Self::Guest>) -> <Self::Spec as GuestSpec>::Usage;

    /// Logs the outcome of loading a spec. Each kind has its own message and fields.
    fn log_load(name: &str, outcome: &LoadOutcome<Self::Guest>);
}

pub(crate) struct GuestController<P> {
    pub catalog: Arc<P>,
    pub store: Arc<Store>,
    pub namespaces: Namespaces,
}

pub(crate) struct State<P: Publisher> {
    memory: Memory<P::Spec, P::Guest>,
    source_watches: SourceWatches,
}

impl<P: Publisher> Controller for GuestController<P> {
    const KIND: Kind = P::Spec::KIND;
    type State = State<P>;

    /// The operator runs without this kind's CRD.
    fn required_kinds(&self) -> Vec<Kind> {
        Vec::new()
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        let Some(Item::Other(object)) = change.item() else {
            return;
        };
        if object.kind == Self::KIND {
            self.catalog.note_change(change);
            wakeups.wake(object.reference());
        } else if object.kind == Kind::NAMESPACE && self.namespaces.watched.contains(&object.metadata.name) {
            // The namespace's labels decide which resources concern this operator.
            wakeups.wake_all(&Self::KIND);
        }
    }

    fn new_state(&self, wake: Arc<Notify>) -> State<P> {
        State {
            memory: Memory::default(),
            source_watches: SourceWatches::new(wake),
        }
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("resource", kind = &*target.kind.kind, name = target.name)
    }

    fn limit(&self, _target: &ObjectRef) -> Limit {
        Limit::None
    }

    fn forget(&self, target: &ObjectRef) {
        self.catalog.forget(&target.name);
    }

    async fn reconcile(self: &Arc<Self>, state: &mut State<P>, writer: Writer<'_>) -> Result<Next> {
        let Item::Other(object) = &writer.resource else {
            return Ok(Next::Never);
        };
        let resource = GuestResource::<P::Spec>::parse(object);
        let client = &writer.applier.client;
        if self.catalog.needs_namespaces(&resource.spec) {
            // The workloads report it if the namespaces cannot be listed.
            _ = client.watches.ensure(&Kind::NAMESPACE).await;
        }
        // Nothing is loaded or reported before the saved revisions are known, or for a resource that selects none of
        // the namespaces that this operator watches.
        if !self.store.is_open() || !self.namespaces.may_select(resource.spec.namespace_selector()) {
            return Ok(Next::OnChange(None));
        }

        let reconcile = Reconcile {
            catalog: &*self.catalog,
            store: &self.store,
            client,
            target: writer.target,
            resource,
            state,
            has_tried_spec: false,
        };
        reconcile.run().await
    }
}

type Status<P> = <<P as Publisher>::Spec as GuestSpec>::Status;

/// One reconcile of one resource.
struct Reconcile<'a, P: Publisher> {
    catalog: &'a P,
    store: &'a Store,
    client: &'a CachedClient,
    target: &'a ObjectRef,
    resource: GuestResource<P::Spec>,
    state: &'a mut State<P>,
    /// Whether this reconcile has already tried to load the spec.
    has_tried_spec: bool,
}

impl<P: Publisher> Reconcile<'_, P> {
    /// Observes, decides and applies, one step at a time.
    async fn run(mut self) -> Result<Next> {
        loop {
            let now = self.store.clock.now();
            let (stored_status, version) = self.stored_status().unzip();
            let observed = self.observe(now, stored_status);
            let step = decide(&observed, &self.state.memory);
            match step {
                Step::Restore(restore) => self.restore(restore, now).await,
                Step::Load(load) => self.load(load).await,
                Step::StopCanary(failure) => self.stop_canary(&failure),
                Step::StartOver => return Ok(Next::Now),
                Step::Report(report) => return self.report(report, &version.unwrap_or_default()).await,
            }
        }
    }

    /// Returns the status that the cache has by now, and the resource's version. Returns `None` if the resource has
    /// been deleted or replaced, or its spec has changed, since the reconcile began.
    fn stored_status(&self) -> Option<(Status<P>, String)> {
        let latest = self.client.cache.get(self.target)?.try_as_other()?;
        let began_with = &self.resource.metadata;
        if latest.metadata.uid != began_with.uid || latest.metadata.generation != began_with.generation {
            return None;
        }
        Some((latest.field("status"), latest.metadata.resource_version.clone()))
    }

    fn observe(&self, now: Timestamp, stored_status: Option<Status<P>>) -> Observed<'_, P::Spec> {
        let memory = &self.state.memory;
        let usage = if memory.is_quiet(now) {
            None
        } else {
            Some(self.catalog.observe_usage(&self.target.name, memory.serving()))
        };
        Observed {
            now,
            resource: &self.resource,
            stored_status,
            has_source_changed: self.state.source_watches.has_changed(),
            has_tried_spec: self.has_tried_spec,
            usage,
        }
    }

    /// Loads the main and the canary revision from their saved copies, and offers them to the workloads. A canary that
    /// cannot be loaded is left out.
    async fn restore(&mut self, step: Restore, now: Timestamp) {
        let spec = &self.resource.spec;
        let main = self.store.restore(&step.revision, spec, step.limits).await;
        let canary = self.store.restore(&step.canary_revision, spec, step.limits).await;
        let restored = Restored {
            main: main.map_err(RestoreError::from),
            canary: canary.ok(),
        };
        self.state.memory.note_restore(&self.resource, restored, now);
        self.publish();
    }

    /// Loads what the spec names, or the saved fallback revision if that fails and the step has one. Then it offers the
    /// result to the workloads. For a new spec, it first starts to watch the sources.
    async fn load(&mut self, step: Load) {
        let spec = &self.resource.spec;
        if step.is_new_spec {
            self.state.source_watches.replace(&self.store.sources, spec.sources());
        }
        // This comes before the load, so that a change during the load is not lost.
        self.state.source_watches.clear_change();
        self.has_tried_spec = true;

        match self.store.load(&self.target.name, spec).await {
            Ok(loaded) => {
                self.finish_load(LoadOutcome::Loaded(loaded.revisions));
                // The guard keeps the new revisions from being collected as unused, so it is held until they are
                // published.
                drop(loaded.guard);
            }
            Err(error) => {
                let failure = LoadFailure::from(error);
                let mut fallback = None;
                if let Some(revision) = &step.fallback {
                    let restored = self.store.restore(revision, spec, P::Spec::LAST_GOOD_LIMITS).await;
                    fallback = Some(restored.map_err(RestoreError::from));
                }
                self.finish_load(LoadOutcome::Failed { failure, fallback });
            }
        }
    }

    fn finish_load(&mut self, outcome: LoadOutcome<P::Guest>) {
        P::log_load(&self.target.name, &outcome);
        let now = self.store.clock.now();
        self.state.memory.note_load(&self.resource, outcome, now);
        self.publish();
    }

    fn stop_canary(&mut self, failure: &CanaryFailure) {
        let memory = &mut self.state.memory;
        tracing::warn!(
            submission_mode = self.target.name,
            revision = memory.serving().canary_name(),
            cause = failure.to_string(),
            "stopped a canary"
        );
        memory.stop_canary(failure);
        self.publish();
    }

    fn publish(&self) {
        self.catalog.offer(&self.target.name, self.state.memory.serving());
    }

    /// Writes the status if `report` says so, on condition that the resource is still at `version`. Then it notes the
    /// report in the memory, and returns when to reconcile again.
    async fn report(&mut self, report: Report<Status<P>>, version: &str) -> Result<Next> {
        if report.needs_write {
            let written = self.client.api.set_status(self.target, version, &report.status).await?;
            self.client.cache.learn(&self.target.kind, &written);
        }
        let next = Next::OnChange(report.wake_at);
        self.state.memory.note_report(report);
        Ok(next)
    }
}

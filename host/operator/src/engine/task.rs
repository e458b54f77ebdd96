//! The task that reconciles one resource, and sleeps in between.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use rayprism_api::ObjectRef;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::applier::Applier;
use super::controller::Controller;
use super::next::Next;
use super::queue::Position;
use super::writer::Writer;
use super::writes::Writes;
use crate::kube::{ApiError, Result, Throttle, backoff};

/// After a burst, this many reconciles of one resource a second may follow at once on the last, as they do after a
/// write. A guest whose plan never settles is held to this pace.
const WRITES_PER_SECOND: f64 = 2.0;
const WRITE_BURST: u32 = 50;

/// A timer runs this much longer than it was asked to, so that the next decision finds its time has passed.
const TIMER_MARGIN: Duration = Duration::from_millis(1);

/// Reconciles one resource, whenever it is woken.
pub(super) struct Task<C> {
    pub controller: Arc<C>,
    pub applier: Applier,
    pub target: ObjectRef,
    pub wake: Arc<Notify>,
    pub position: Position,
}

/// A controller's state, with the UID of the resource that it belongs to. A task outlives a resource that is replaced
/// under the same name.
struct ResourceState<State> {
    uid: String,
    state: State,
}

impl<C: Controller> Task<C> {
    /// Reconciles, waits as the outcome says, and repeats. After an error it backs off, and only after a conflict does
    /// a wake-up cut that short. Once the resource is gone, this returns its reference.
    pub async fn run(mut self) -> ObjectRef {
        let mut resource_state = None;
        let mut writes = Writes::default();
        let mut failures = 0u32;
        let pace = Throttle::new(WRITES_PER_SECOND, WRITE_BURST);
        loop {
            // This reconcile sees whatever any earlier wake-up was for, so such a wake-up is dropped.
            self.wake.notified().now_or_never();
            let outcome = self.reconcile_catching_panics(&mut resource_state, &mut writes).await;
            if self.is_settled(resource_state.as_ref()) {
                self.applier.lookups.forget(&self.target);
            }
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            match outcome {
                Ok(Next::Never) => return self.target,
                Ok(Next::Now) => pace.acquire().await,
                Ok(Next::OnChange(None)) => wait_for_changes(&self.wake, &writes).await,
                Ok(Next::OnChange(Some(time))) => {
                    let pause = self.time_until(time) + TIMER_MARGIN;
                    _ = timeout(pause, wait_for_changes(&self.wake, &writes)).await;
                }
                // Our view was stale, and the watch is about to say how.
                Err(error) if error.is_conflict() => {
                    _ = timeout(backoff(failures), self.wake.notified()).await;
                }
                Err(error) => {
                    self.log_failure(&error);
                    sleep(backoff(failures)).await;
                }
            }
        }
    }

    /// Reconciles once. A panic becomes an error, and drops the state that it may have left half changed. `writes`
    /// stays, since its uncertain objects must still be read again.
    async fn reconcile_catching_panics(
        &mut self,
        resource_state: &mut Option<ResourceState<C::State>>,
        writes: &mut Writes,
    ) -> Result<Next> {
        // The future is boxed, since it is large and most tasks are asleep.
        let reconcile = Box::pin(self.reconcile(resource_state, writes));
        let Ok(outcome) = AssertUnwindSafe(reconcile).catch_unwind().await else {
            *resource_state = None;
            return Err(ApiError::internal("the reconcile panicked"));
        };
        outcome
    }

    /// Does what every reconcile begins with, and then calls the controller and records the metrics.
    ///
    /// It reads uncertain objects again, waits for its turn in the queue, and starts with fresh state if the resource
    /// is new. The controller's `reconcile` is skipped if the resource is settled, is gone, or is in a namespace that
    /// is not served.
    async fn reconcile(
        &mut self,
        resource_state: &mut Option<ResourceState<C::State>>,
        writes: &mut Writes,
    ) -> Result<Next> {
        let woken = Instant::now();
        if self.is_settled(resource_state.as_ref()) {
            return Ok(Next::OnChange(None));
        }
        let controller = &self.controller;
        let client = &self.applier.client;
        let target = &self.target;
        if writes.has_uncertain() {
            let _permit = self.position.acquire_for_requests().await;
            writes.reread_uncertain(client).await?;
        }
        let permits = self.position.acquire(controller.limit(target)).await;
        let started = Instant::now();

        let Some(mut resource) = client.cache.get(target) else {
            controller.forget(target);
            self.applier.lookups.forget(target);
            return Ok(Next::Never);
        };
        let is_served = target.namespace.is_empty() || client.watches.access.serves_kind(&C::KIND, &target.namespace);
        if !is_served {
            // The cache may be out of date in any way. Dropping the state also stops the requests to Ray, whose
            // address may go to another Pod. The engine wakes the resource when the rights return.
            *resource_state = None;
            controller.forget(target);
            self.applier.lookups.forget(target);
            return Ok(Next::OnChange(None));
        }

        let uid = &resource.metadata().uid;
        let is_replaced = resource_state
            .as_ref()
            .is_some_and(|resource_state| resource_state.uid != *uid);
        if is_replaced {
            *resource_state = None;
            *writes = Writes::default();
        }
        let resource_state = resource_state.get_or_insert_with(|| ResourceState {
            uid: uid.clone(),
            state: controller.new_state(self.wake.clone()),
        });
        if let Some(pruned) = &writes.pruned {
            pruned.restore(&mut resource);
        }

        let writer = Writer {
            applier: &self.applier,
            target,
            resource,
            writes,
            permits,
        };
        let reconcile = controller.reconcile(&mut resource_state.state, writer);
        let outcome = reconcile.instrument(controller.span(target)).await;
        let metrics = &self.applier.metrics;
        metrics.reconciled(&C::KIND, outcome.as_ref().err(), woken, started);
        outcome
    }

    fn is_settled(&self, resource_state: Option<&ResourceState<C::State>>) -> bool {
        let Some(resource_state) = resource_state else {
            return false;
        };
        let resource = self.applier.client.cache.get(&self.target);
        resource.is_some_and(|resource| self.controller.is_settled(&resource_state.state, resource.metadata()))
    }

    /// Returns zero for a time that has passed.
    fn time_until(&self, time: Timestamp) -> Duration {
        let remaining = time.duration_since(self.applier.clock.now());
        Duration::try_from(remaining).unwrap_or_default()
    }

    fn log_failure(&self, error: &ApiError) {
        let span = self.controller.span(&self.target);
        span.in_scope(|| tracing::warn!(%error, "a reconcile failed"));
    }
}

/// Waits for a wake-up, and then a little for those that usually follow it.
async fn wait_for_changes(wake: &Notify, writes: &Writes) {
    wake.notified().await;
    writes.let_changes_gather().await;
}

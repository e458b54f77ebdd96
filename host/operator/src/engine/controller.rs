//! What a kind of resource must provide, and the task that reconciles one resource of it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use rayprism_api::{Kind, Meta, ObjectRef};
use rayprism_core::Decision;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, Span};

use super::{Applier, Limit, Position, Wakeups, Writer, Writes};
use crate::kube::cache::Change;
use crate::kube::{ApiError, Result, Throttle, backoff};

/// Reconciles that write, for one resource. A guest whose plan never settles is held to this pace.
const WRITES_PER_SECOND: f64 = 2.0;
const WRITE_BURST: u32 = 50;

pub(crate) trait Controller: Send + Sync + 'static {
    const KIND: Kind;

    /// What one resource keeps from one reconcile to the next.
    type State: Send;

    /// The kinds that must be listed in a namespace for any reconcile to run there. Others are watched once a reconcile reads them.
    fn required_kinds(&self) -> Vec<Kind>;

    /// Wakes the resources that a change concerns. A standby calls it too, and drops the wake-ups. The engine itself
    /// wakes the owners of Pods and of other objects that are neither RayJobs nor RayClusters.
    fn route(&self, change: &Change, wakeups: &Wakeups);

    /// `wake` starts another reconcile.
    fn new_state(&self, wake: Arc<Notify>) -> Self::State;

    /// What each line that is logged about the resource says of it.
    fn span(&self, target: &ObjectRef) -> Span;

    /// Whether this version of the resource can need nothing more, so that a wake-up is in vain.
    fn is_settled(&self, _state: &Self::State, _resource: &Meta) -> bool {
        false
    }

    /// What a reconcile of the resource waits for.
    fn limit(&self, _target: &ObjectRef) -> Limit {
        Limit::Kind
    }

    /// The resource no longer exists, or its namespace is no longer served.
    fn forget(&self, _target: &ObjectRef) {}

    /// Observes, decides and applies. `state` is new if the resource is, even under an old name.
    fn reconcile(self: &Arc<Self>, state: &mut Self::State, by: Writer) -> impl Future<Output = Result<Next>> + Send;
}

/// When to reconcile again.
pub(crate) enum Next {
    /// It wrote, or its view was stale, so there may be more to do.
    Now,
    /// When it is woken, or at that time.
    OnChange(Option<Timestamp>),
    /// The resource no longer exists.
    Never,
}

impl Next {
    /// For a decision that has been carried out whole.
    pub fn after<Status>(decision: &Decision<Status>) -> Self {
        let has_written = decision.writes_objects() || decision.status.is_some();
        if has_written {
            Self::Now
        } else {
            Self::OnChange(decision.wake_at)
        }
    }
}

/// Reconciles one resource, whenever it is woken.
pub(super) struct Task<C> {
    pub controller: Arc<C>,
    pub applier: Applier,
    pub target: ObjectRef,
    pub wake: Arc<Notify>,
    pub position: Position,
}

impl<C: Controller> Task<C> {
    /// Returns once the resource is gone.
    pub async fn run(mut self) -> ObjectRef {
        let (mut state, mut writes, mut failures) = (None, Writes::default(), 0u32);
        let (pace, wake) = (Throttle::new(WRITES_PER_SECOND, WRITE_BURST), self.wake.clone());
        loop {
            // This reconcile sees whatever any earlier wake-up was for.
            wake.notified().now_or_never();
            // Boxed, since the future is large and most tasks are asleep.
            let reconcile = std::panic::AssertUnwindSafe(Box::pin(self.reconcile(&mut state, &mut writes)));
            let outcome = reconcile.catch_unwind().await.unwrap_or_else(|_| {
                state = None;
                Err(ApiError {
                    code: 0,
                    message: "the reconcile panicked".to_owned(),
                })
            });
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            match outcome {
                Ok(Next::Never) => return self.target,
                Ok(Next::Now) => pace.acquire().await,
                Ok(Next::OnChange(None)) => wake.notified().then(|()| writes.let_changes_gather()).await,
                Ok(Next::OnChange(Some(time))) => {
                    let pause = Duration::try_from(time.duration_since(self.applier.clock.now())).unwrap_or_default();
                    let woken = wake.notified().then(|()| writes.let_changes_gather());
                    _ = timeout(pause + Duration::from_millis(1), woken).await;
                }
                // Our view was stale, and the watch is about to say how.
                Err(error) if error.code == 409 => _ = timeout(backoff(failures), wake.notified()).await,
                Err(error) => {
                    self.controller
                        .span(&self.target)
                        .in_scope(|| tracing::warn!(%error, "a reconcile failed"));
                    sleep(backoff(failures)).await;
                }
            }
        }
    }

    /// `state` comes with the UID of the resource that it belongs to.
    async fn reconcile(&mut self, state: &mut Option<(String, C::State)>, writes: &mut Writes) -> Result<Next> {
        let (
            Self {
                controller,
                applier,
                target,
                wake,
                position,
            },
            woken,
        ) = (self, Instant::now());
        let known = state.as_ref().zip(applier.client.cache.get(target));
        if known.is_some_and(|((_, state), resource)| controller.is_settled(state, resource.metadata())) {
            return Ok(Next::OnChange(None));
        }
        if writes.has_uncertain() {
            let _permit = position.acquire_for_requests().await;
            applier.reread_uncertain_writes(writes).await?;
        }
        let permits = position.acquire(controller.limit(target)).await;
        let started = Instant::now();
        let Some(mut resource) = applier.client.cache.get(target) else {
            controller.forget(target);
            return Ok(Next::Never);
        };
        if !target.namespace.is_empty() && !applier.client.watches.access.serves_kind(&C::KIND, &target.namespace) {
            // The cache may be out of date in any way. Dropping the state also stops the requests to Ray, whose
            // address may go to another Pod. The engine wakes the resource when the rights return.
            *state = None;
            controller.forget(target);
            return Ok(Next::OnChange(None));
        }
        state
            .take_if(|(uid, _)| *uid != resource.metadata().uid)
            .inspect(|_| *writes = Writes::default());
        let (_, state) =
            state.get_or_insert_with(|| (resource.metadata().uid.clone(), controller.new_state(wake.clone())));
        if let Some(pruned) = &writes.pruned {
            pruned.restore(&mut resource);
        }
        let writer = Writer {
            applier,
            target,
            resource,
            writes,
            permits,
        };
        let outcome = controller
            .reconcile(state, writer)
            .instrument(controller.span(target))
            .await;
        applier
            .metrics
            .reconciled(&C::KIND, outcome.as_ref().err(), woken, started);
        outcome
    }
}

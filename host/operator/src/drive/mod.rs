//! One task for each resource, which makes a pass whenever it is woken or its time has come.

mod apply;
mod cluster;
mod job;
mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use rayprism_api::object::{Kind, ObjectRef};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::Span;

pub(crate) use self::turns::Ticket;
use self::turns::Turns;
use crate::api::{ApiError, Throttle};
use crate::modes::ModeDriver;
use crate::operator::Context;

/// Passes that write, for one resource. A guest whose plan never settles is held to this pace.
const WRITES_PER_SECOND: f64 = 2.0;
const WRITE_BURST: u32 = 50;

/// What a pass leaves to do.
pub(crate) enum Next {
    /// It wrote, so there may be more.
    Again,
    Rest(Option<Timestamp>),
    /// The resource no longer exists.
    Gone,
}

/// The state that one resource keeps between passes.
pub(crate) trait Driver: Send + 'static {
    /// `wake` starts another pass.
    fn new(wake: Arc<Notify>) -> Self;

    /// What each line that is logged about the resource says of it.
    fn span(_context: &Context, target: &ObjectRef) -> Span {
        tracing::info_span!("resource", kind = &*target.kind.kind, name = target.name)
    }

    /// The pass waits for its turn before it looks at anything.
    fn pass(
        &mut self,
        context: &Arc<Context>,
        target: &ObjectRef,
        ticket: &mut Ticket,
    ) -> impl Future<Output = Result<Next, ApiError>> + Send;
}

/// Runs until it is dropped, which ends every task.
pub(crate) async fn all(context: &Arc<Context>, mut woken: mpsc::UnboundedReceiver<ObjectRef>) {
    let (mut tasks, mut wakers) = (JoinSet::new(), BTreeMap::<ObjectRef, Arc<Notify>>::new());
    let [job_turns, cluster_turns, mode_turns] = [(); 3].map(|()| Turns::new(context.options.concurrency));
    loop {
        let target = tokio::select! {
            biased;
            Some(Ok(ended)) = tasks.join_next() => {
                // It may have been created again just as its task ended.
                wakers.remove(&ended);
                ended
            }
            Some(target) = woken.recv() => target,
            else => return,
        };
        if let Some(waker) = wakers.get(&target) {
            waker.notify_one();
        } else if target.kind == Kind::NAMESPACE {
            context.wake_jobs(|job| job.metadata.namespace == target.name);
            context.options.namespaces.contains(&target.name).then(|| context.wake_modes());
        } else if context.cache.get(&target).is_some() {
            let wake = wakers.entry(target.clone()).or_default().clone();
            match &target.kind {
                kind if *kind == Kind::RAY_JOB => {
                    tasks.spawn(drive::<job::JobDriver>(context.clone(), target, wake, job_turns.ticket()))
                }
                kind if *kind == Kind::RAY_CLUSTER => {
                    tasks.spawn(drive::<cluster::ClusterDriver>(context.clone(), target, wake, cluster_turns.ticket()))
                }
                _ => tasks.spawn(drive::<ModeDriver>(context.clone(), target, wake, mode_turns.ticket())),
            };
        }
    }
}

async fn drive<D: Driver>(
    context: Arc<Context>,
    target: ObjectRef,
    wake: Arc<Notify>,
    mut ticket: Ticket,
) -> ObjectRef {
    let (mut driver, mut failures) = (D::new(wake.clone()), 0u32);
    let pace = Throttle::new(WRITES_PER_SECOND, WRITE_BURST);
    loop {
        // This pass sees whatever any earlier wake-up was for.
        wake.notified().now_or_never();
        // Boxed, since a pass's future is large and most tasks are asleep.
        let outcome =
            std::panic::AssertUnwindSafe(Box::pin(driver.pass(&context, &target, &mut ticket))).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| {
            driver = D::new(wake.clone());
            Err(ApiError { code: 0, message: "the pass panicked".to_owned() })
        });
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        match outcome {
            Ok(Next::Gone) => return target,
            Ok(Next::Again) => pace.acquire().await,
            Ok(Next::Rest(None)) => wake.notified().await,
            Ok(Next::Rest(Some(time))) => {
                let pause = Duration::try_from(time.duration_since(context.now())).unwrap_or_default();
                _ = tokio::time::timeout(pause + Duration::from_millis(1), wake.notified()).await;
            }
            // Our view was stale, and the watch is about to say how.
            Err(error) if error.code == 409 => _ = tokio::time::timeout(backoff(failures), wake.notified()).await,
            Err(error) => {
                D::span(&context, &target).in_scope(|| tracing::warn!(%error, "a pass failed"));
                sleep(backoff(failures)).await;
            }
        }
    }
}

/// From a tenth of a second to half a minute, with jitter.
pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_millis((50 << failures.min(10)).min(30_000)).mul_f64(0.75 + fastrand::f64() / 2.0)
}

/// Times one pass.
struct Stopwatch {
    woken: Instant,
    started: Instant,
}

impl Stopwatch {
    fn after_waiting_since(woken: Instant) -> Self {
        Self { woken, started: Instant::now() }
    }

    fn record(self, context: &Context, kind: &Kind, outcome: &Result<Next, ApiError>) {
        let result = match outcome {
            Ok(_) => "ok",
            Err(error) if error.code == 409 => "conflict",
            Err(_) => "error",
        };
        context.metrics.pass(&kind.kind, result, self.started - self.woken, self.started.elapsed());
    }
}

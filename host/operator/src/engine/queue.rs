//! Which reconciles run, when more are due than may run at once.
//!
//! Namespaces get equal shares. Within one, a resource keeps its position from one reconcile to the next. If it went to
//! the back each time, a burst of jobs would advance in step: all would hold a cluster before the first gave one up.
//!
//! A reconcile needs two permits. The decision permit limits how many guests a namespace runs at once, and is given
//! back once the decision is made. The reconcile permit limits the reconciles of a kind, and is held to the end.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::kube::fair::{FairSemaphore, Permit};

const MAX_CONCURRENCY: usize = 1024;
/// A namespace makes this many decisions at once for the jobs of one mode, and for the resources of any other kind.
const DECISIONS_PER_MODE: usize = 2;
/// Two slow modes leave room for a third. With its other kinds and the webhook, one namespace still cannot take all 16
/// of the runtime's slots for calls.
const DECISIONS_PER_NAMESPACE: usize = 5;
/// A decision that takes this long is waiting for a slow guest. Most take a millisecond.
const SLOW_DECISION: Duration = Duration::from_millis(100);
/// This many slow decisions may give their place to another reconcile. Each of them occupies a thread.
const MAX_SLOW_DECISIONS: usize = 64;
/// A resource goes to the back after this many reconciles, so that one that never settles starves no other. A usual
/// job needs half as many.
const RECONCILES_PER_POSITION: u32 = 50;

/// The queue of one kind of resource.
pub(super) struct Queue {
    /// The users of this semaphore are namespaces.
    reconciles: Arc<FairSemaphore>,
    /// Each namespace has a semaphore, whose users are modes.
    decisions: Mutex<BTreeMap<String, Arc<FairSemaphore>>>,
    slow_decisions: Semaphore,
    next_index: AtomicU64,
}

impl Queue {
    pub fn new(concurrency: usize) -> Arc<Self> {
        let concurrency = concurrency.clamp(1, MAX_CONCURRENCY);
        // A namespace whose writes hang, as behind a broken admission webhook, must leave room for the others.
        let max_per_namespace = concurrency - concurrency / 4;
        Arc::new(Self {
            reconciles: FairSemaphore::new(concurrency, max_per_namespace),
            decisions: Mutex::default(),
            slow_decisions: Semaphore::new(MAX_SLOW_DECISIONS),
            next_index: AtomicU64::new(0),
        })
    }

    /// Returns a new position at the back of the queue.
    pub fn join(self: &Arc<Self>, namespace: &str) -> Position {
        Position {
            queue: self.clone(),
            namespace: namespace.to_owned(),
            index: self.next_index.fetch_add(1, Ordering::Relaxed),
            reconciles: 0,
        }
    }

    /// Returns the namespace's semaphore for decisions, and creates it if need be. It also drops every unused one.
    fn decisions_of(&self, namespace: &str) -> Arc<FairSemaphore> {
        let mut decisions = self.decisions.lock();
        // A semaphore that only this map refers to has neither holders nor waiters.
        decisions.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        let new_semaphore = || FairSemaphore::new(DECISIONS_PER_NAMESPACE, DECISIONS_PER_MODE);
        decisions
            .entry(namespace.to_owned())
            .or_insert_with(new_semaphore)
            .clone()
    }
}

/// What a reconcile waits for.
pub(crate) enum Limit {
    /// It starts at once, with no permit. That suits a kind with few resources, whose reconciles mostly wait for I/O.
    None,
    /// It waits for the other resources of its kind. A slow policy holds up only those in its own namespace.
    Kind,
    /// It is for a job of that mode. A slow guest holds up only the mode's jobs in the same namespace.
    Mode(String),
}

/// One resource's position in its queue.
pub(crate) struct Position {
    queue: Arc<Queue>,
    namespace: String,
    /// Within a namespace, the lowest index goes first.
    index: u64,
    /// Counts the reconciles that have run from this position.
    reconciles: u32,
}

impl Position {
    /// Waits until a reconcile may run.
    pub async fn acquire(&mut self, limit: Limit) -> Permits<'_> {
        match limit {
            Limit::None => Permits {
                position: self,
                decision: None,
                reconcile: None,
            },
            // The resources of a kind that has no modes all count as one mode.
            Limit::Kind => self.acquire_for_mode("").await,
            Limit::Mode(mode) => self.acquire_for_mode(&mode).await,
        }
    }

    /// Waits for a decision permit, and then for a reconcile permit. After `RECONCILES_PER_POSITION` calls, the
    /// position moves to the back of the queue.
    async fn acquire_for_mode(&mut self, mode: &str) -> Permits<'_> {
        let decisions = self.queue.decisions_of(&self.namespace);
        let decision = decisions.acquire(mode, self.index).await;
        let reconcile = self.acquire_for_requests().await;
        self.reconciles += 1;
        if self.reconciles == RECONCILES_PER_POSITION {
            *self = self.queue.join(&self.namespace);
        }
        Permits {
            position: self,
            decision: Some(decision),
            reconcile: Some(reconcile),
        }
    }

    /// Waits for the reconcile permit alone, with which the resource may make requests to the API server.
    pub async fn acquire_for_requests(&self) -> Permit {
        self.queue.reconciles.acquire(&self.namespace, self.index).await
    }
}

/// What one reconcile holds while it runs.
pub(crate) struct Permits<'a> {
    position: &'a Position,
    decision: Option<Permit>,
    reconcile: Option<Permit>,
}

impl Permits<'_> {
    /// Waits for a decision that calls guests, and then gives back the decision permit.
    ///
    /// If it takes longer than `SLOW_DECISION`, the reconcile permit is given up too, and is waited for again
    /// afterwards. At most `MAX_SLOW_DECISIONS` do that at once, and any more keep their permit.
    pub async fn await_guests<T>(&mut self, decision: impl Future<Output = T>) -> T {
        let mut decision = pin!(decision);
        if let Ok(decided) = timeout(SLOW_DECISION, &mut decision).await {
            self.end_decision();
            return decided;
        }

        let position = self.position;
        let slow_slot = position.queue.slow_decisions.try_acquire().ok();
        let steps_aside = slow_slot.is_some() && self.reconcile.is_some();
        if steps_aside {
            self.reconcile = None;
        }
        let decided = decision.await;
        drop(slow_slot);
        self.end_decision();
        if steps_aside {
            self.reconcile = Some(position.acquire_for_requests().await);
        }
        decided
    }

    /// Gives back the decision permit, so that the namespace's next decision does not wait for this reconcile's
    /// requests.
    pub fn end_decision(&mut self) {
        self.decision = None;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::FutureExt;
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Runs resources that each need that many reconciles, one at a time. Returns whose each reconcile was.
    async fn order(needs: &[u32]) -> Vec<usize> {
        let queue = Queue::new(1);
        let order = RefCell::new(Vec::new());
        let drive = async |(resource, reconciles): (usize, &u32)| {
            let mut position = queue.join("team");
            for _ in 0..*reconciles {
                let mut permits = position.acquire(Limit::Kind).await;
                permits.end_decision();
                order.borrow_mut().push(resource);
                tokio::task::yield_now().await;
            }
        };
        join_all(needs.iter().enumerate().map(&drive)).await;
        order.take()
    }

    #[tokio::test]
    async fn work_in_progress_goes_before_new_work() {
        assert_eq!(order(&[3, 3, 3, 3]).await, [0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3]);
    }

    #[tokio::test]
    async fn resources_that_never_settle_starve_no_other() {
        let order = order(&[1000, 1000, 1]).await;
        let ahead = order.into_iter().take_while(|resource| *resource != 2).count();
        assert!(
            ahead <= 2 * RECONCILES_PER_POSITION as usize,
            "{ahead} reconciles went first"
        );
    }

    #[test]
    fn a_mode_at_its_limit_holds_up_no_other_mode_and_no_other_namespace() {
        let queue = Queue::new(16);
        let mode = |name: &str| Limit::Mode(name.to_owned());
        let may_enter = |namespace, name| queue.join(namespace).acquire(mode(name)).now_or_never().is_some();
        let mut positions = [(); DECISIONS_PER_MODE].map(|()| queue.join("a"));
        let mut slow = positions
            .each_mut()
            .map(|position| position.acquire(mode("Slow")).now_or_never().unwrap());
        assert!(!may_enter("a", "Slow"));
        assert!(may_enter("a", "Quick"));
        assert!(may_enter("b", "Slow"));
        slow[0].end_decision();
        assert!(may_enter("a", "Slow"));
    }

    #[tokio::test(start_paused = true)]
    async fn writes_that_hang_in_one_namespace_do_not_delay_another() {
        let queue = Queue::new(16);
        for _ in 0..100 {
            let mut position = queue.join("hung");
            tokio::spawn(async move {
                let mut permits = position.acquire(Limit::Kind).await;
                permits.end_decision();
                sleep(Duration::from_secs(10)).await;
            });
        }
        sleep(Duration::from_secs(1)).await;
        assert!(queue.join("other").acquire(Limit::Kind).now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn slow_guests_in_other_namespaces_do_not_delay_a_reconcile() {
        for (concurrency, slow_namespaces, longest_wait) in [(16, 1, 0), (16, 8, 1), (1, 1, 2)] {
            let queue = Queue::new(concurrency);
            for resource in 0..100 {
                let mut position = queue.join(&format!("slow-{}", resource % slow_namespaces));
                tokio::spawn(async move {
                    let mut permits = position.acquire(Limit::Kind).await;
                    permits.await_guests(sleep(Duration::from_secs(2))).await;
                });
            }
            sleep(Duration::from_millis(1)).await;
            let started = Instant::now();
            queue.join("quick").acquire(Limit::Kind).await;
            assert!(
                started.elapsed() <= SLOW_DECISION * longest_wait,
                "{concurrency}: {:?}",
                started.elapsed()
            );
        }
    }
}

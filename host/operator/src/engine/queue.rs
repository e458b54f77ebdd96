//! Which reconciles run, when more are due than may run at once.
//!
//! Namespaces get equal shares. Within one, a resource keeps its position from one reconcile to the next. If it went to
//! the back each time, a burst of jobs would advance in step: all would hold a cluster before the first gave one up.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::kube::fair::{FairSemaphore, Permit};

/// A namespace makes this many decisions at once for the jobs of one mode, and for the resources of any other kind.
const DECISIONS_PER_MODE: usize = 2;
/// Two slow modes leave room for a third. With its other kinds and the webhook, one namespace still cannot take all 16
/// of the runtime's slots for calls.
const DECISIONS_PER_NAMESPACE: usize = 5;
/// A decision that takes this long is waiting for a slow guest. Most take a millisecond.
const SLOW_DECISION: Duration = Duration::from_millis(100);
/// Each slow decision has a thread.
const MOST_SLOW_DECISIONS: usize = 64;
/// Twice what a usual job needs. A resource that never settles then goes to the back, and so starves no other.
const RECONCILES_PER_POSITION: u32 = 50;

/// Each kind of resource has one.
pub(super) struct Queue {
    /// Its users are namespaces.
    reconciles: Arc<FairSemaphore>,
    /// Each namespace has a semaphore, whose users are modes.
    decisions: Mutex<BTreeMap<String, Arc<FairSemaphore>>>,
    slow_decisions: Semaphore,
    next_index: AtomicU64,
}

impl Queue {
    pub fn new(permits: usize) -> Arc<Self> {
        let permits = permits.clamp(1, 1024);
        Arc::new(Self {
            // A namespace whose writes hang, as behind a broken admission webhook, leaves room for the others.
            reconciles: FairSemaphore::new(permits, permits - permits / 4),
            decisions: Mutex::default(),
            slow_decisions: Semaphore::new(MOST_SLOW_DECISIONS),
            next_index: AtomicU64::new(0),
        })
    }

    pub fn join(self: &Arc<Self>, namespace: &str) -> Position {
        let index = self.next_index.fetch_add(1, Ordering::Relaxed);
        Position {
            queue: self.clone(),
            namespace: namespace.to_owned(),
            index,
            reconciles: 0,
        }
    }

    fn decisions_of(&self, namespace: &str) -> Arc<FairSemaphore> {
        let mut decisions = self.decisions.lock();
        decisions.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        let new = || FairSemaphore::new(DECISIONS_PER_NAMESPACE, DECISIONS_PER_MODE);
        decisions.entry(namespace.to_owned()).or_insert_with(new).clone()
    }
}

/// One resource's position in its queue.
pub(crate) struct Position {
    queue: Arc<Queue>,
    namespace: String,
    index: u64,
    reconciles: u32,
}

/// What a reconcile waits for.
pub(crate) enum Limit {
    /// For one that mostly waits itself, and has few like it.
    None,
    /// It waits for the other resources of its kind. A slow policy holds up only those in its own namespace.
    Kind,
    /// The same for a job, where a slow guest holds up only that mode's jobs in that namespace.
    Mode(String),
}

impl Position {
    /// Waits until a reconcile may run.
    pub async fn acquire(&mut self, limit: Limit) -> Permits<'_> {
        let mode = match limit {
            Limit::None => {
                return Permits {
                    position: self,
                    to_decide: None,
                    to_reconcile: None,
                };
            }
            Limit::Kind => String::new(),
            Limit::Mode(mode) => mode,
        };
        let to_decide = self
            .queue
            .decisions_of(&self.namespace)
            .acquire(&mode, self.index)
            .await;
        let to_reconcile = self.acquire_for_requests().await;
        self.reconciles += 1;
        if self.reconciles == RECONCILES_PER_POSITION {
            *self = self.queue.join(&self.namespace);
        }
        Permits {
            position: self,
            to_decide: Some(to_decide),
            to_reconcile: Some(to_reconcile),
        }
    }

    /// Waits until the resource may make requests to the API server.
    pub async fn acquire_for_requests(&self) -> Permit {
        self.queue.reconciles.acquire(&self.namespace, self.index).await
    }
}

/// What one reconcile holds while it runs.
pub(crate) struct Permits<'a> {
    position: &'a Position,
    to_decide: Option<Permit>,
    to_reconcile: Option<Permit>,
}

impl Permits<'_> {
    /// Waits for a decision that calls guests. While a slow one runs, another reconcile takes this one's place.
    pub async fn await_guests<T>(&mut self, decision: impl Future<Output = T>) -> T {
        let mut decision = pin!(decision);
        if let Ok(decided) = timeout(SLOW_DECISION, &mut decision).await {
            self.end_decision();
            return decided;
        }
        let position = self.position;
        let slow = position.queue.slow_decisions.try_acquire().ok();
        let has_stepped_aside = slow.is_some() && self.to_reconcile.take().is_some();
        let decided = decision.await;
        drop(slow);
        self.end_decision();
        if has_stepped_aside {
            self.to_reconcile = Some(position.acquire_for_requests().await);
        }
        decided
    }

    /// Lets the namespace's next decision begin. It must not wait for this reconcile's requests.
    pub fn end_decision(&mut self) {
        self.to_decide = None;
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
        let (queue, order) = (Queue::new(1), RefCell::new(Vec::new()));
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
        let ahead = order(&[1000, 1000, 1])
            .await
            .into_iter()
            .take_while(|resource| *resource != 2)
            .count();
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
                    position
                        .acquire(Limit::Kind)
                        .await
                        .await_guests(sleep(Duration::from_secs(2)))
                        .await;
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

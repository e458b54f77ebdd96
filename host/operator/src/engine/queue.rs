//! Which reconciles run, when more are due than may run at once.
//!
//! A resource keeps its position from one reconcile to the next. If it went to the back each time, a burst of jobs would
//! advance in step: all would hold a cluster before the first gave one up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const PER_MODE_LIMIT: usize = 2;
/// Twice what a usual job needs. A resource that never settles then goes to the back, and so starves no other.
const RECONCILES_PER_POSITION: u32 = 50;

/// Each kind of resource has one.
pub(super) struct Queue {
    all: Arc<OrderedSemaphore>,
    by_mode: Mutex<BTreeMap<String, Arc<OrderedSemaphore>>>,
    next_index: AtomicU64,
}

impl Queue {
    pub fn new(permits: usize) -> Arc<Self> {
        let all = OrderedSemaphore::new(permits.clamp(1, 1024));
        Arc::new(Self { all, by_mode: Mutex::default(), next_index: AtomicU64::new(0) })
    }

    pub fn join(self: &Arc<Self>) -> Position {
        Position { queue: self.clone(), index: self.next_index.fetch_add(1, Ordering::Relaxed), reconciles: 0 }
    }
}

/// One resource's position in its queue.
pub(crate) struct Position {
    queue: Arc<Queue>,
    index: u64,
    reconciles: u32,
}

/// What a reconcile waits for.
pub(crate) enum Limit {
    /// For one that mostly waits itself, and has few like it.
    None,
    Kind,
    /// Also until that mode's guest may be called. A slow guest holds up the jobs of its own mode, and no others.
    Mode(String),
}

impl Position {
    /// Waits until a reconcile may run. Returns the mode's permit, and the kind's.
    pub async fn acquire(&mut self, limit: Limit) -> (Option<Permit>, Option<Permit>) {
        let of_mode = match limit {
            Limit::None => return (None, None),
            Limit::Kind => None,
            Limit::Mode(mode) => Some(self.semaphore_of(mode).acquire(self.index).await),
        };
        let of_kind = self.queue.all.clone().acquire(self.index).await;
        self.reconciles += 1;
        if self.reconciles == RECONCILES_PER_POSITION {
            *self = self.queue.join();
        }
        (of_mode, Some(of_kind))
    }

    fn semaphore_of(&self, mode: String) -> Arc<OrderedSemaphore> {
        let mut by_mode = self.queue.by_mode.lock();
        by_mode.retain(|_, limit| Arc::strong_count(limit) > 1);
        by_mode.entry(mode).or_insert_with(|| OrderedSemaphore::new(PER_MODE_LIMIT)).clone()
    }
}

/// A semaphore that serves the lowest index first.
struct OrderedSemaphore(Mutex<Waiters>);

struct Waiters {
    free: usize,
    waiting: BTreeMap<u64, oneshot::Sender<Permit>>,
}

impl OrderedSemaphore {
    fn new(permits: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Waiters { free: permits, waiting: BTreeMap::new() })))
    }

    async fn acquire(self: Arc<Self>, index: u64) -> Permit {
        let handed_over = {
            let mut waiters = self.0.lock();
            if waiters.free > 0 {
                waiters.free -= 1;
                return Permit(Some(self.clone()));
            }
            let (sender, receiver) = oneshot::channel();
            waiters.waiting.insert(index, sender);
            receiver
        };
        handed_over.await.expect("a position waits once at a time, so nothing replaces its sender")
    }
}

/// Dropping it lets the next one through.
pub(crate) struct Permit(Option<Arc<OrderedSemaphore>>);

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(semaphore) = self.0.take() else { return };
        loop {
            let mut waiters = semaphore.0.lock();
            let Some((_, next)) = waiters.waiting.pop_first() else {
                waiters.free += 1;
                return;
            };
            drop(waiters);
            match next.send(Self(Some(semaphore.clone()))) {
                Ok(()) => return,
                // Its waiter has gone. Emptied, or a long run of those would overflow the stack.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    /// Resources that each need that many reconciles, one at a time. Requeue whose each was.
    async fn order(needs: &[u32]) -> Vec<usize> {
        let (queue, order) = (Queue::new(1), RefCell::new(Vec::new()));
        let drive = async |(resource, reconciles): (usize, &u32)| {
            let mut position = queue.join();
            for _ in 0..*reconciles {
                let _permit = position.acquire(Limit::Kind).await;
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
        let ahead = order(&[1000, 1000, 1]).await.into_iter().take_while(|resource| *resource != 2).count();
        assert!(ahead <= 2 * RECONCILES_PER_POSITION as usize, "{ahead} reconciles went first");
    }

    #[test]
    fn a_mode_at_its_limit_holds_up_no_other() {
        let queue = Queue::new(16);
        let enter = |mode: &str| queue.join().acquire(Limit::Mode(mode.to_owned())).now_or_never();
        let slow = [(); PER_MODE_LIMIT].map(|()| enter("Slow").unwrap());
        assert!(enter("Slow").is_none() && enter("Quick").is_some());
        drop(slow);
        assert!(enter("Slow").is_some());
    }

    #[test]
    fn waiters_that_give_up_lose_no_permit() {
        let queue = Queue::new(1);
        let try_acquire = || queue.join().acquire(Limit::Kind).now_or_never();
        let (held, mut position) = (try_acquire().unwrap(), queue.join());
        let mut served_too_late = Box::pin(position.acquire(Limit::Kind));
        assert!((&mut served_too_late).now_or_never().is_none());
        assert!((0..100_000).all(|_| try_acquire().is_none()));
        drop(held);
        assert!(try_acquire().is_none());
        drop(served_too_late);
        assert!(matches!([try_acquire(), try_acquire()], [Some(_), None]));
    }
}

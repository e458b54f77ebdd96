//! A semaphore that no one user can keep the others from.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A free permit goes to the user that holds the fewest, and among equals to the waiter with the lowest index.
pub(crate) struct FairSemaphore {
    /// No user holds more permits than this.
    share: usize,
    state: Mutex<State>,
    arrivals: AtomicU64,
}

struct State {
    free: usize,
    /// A user that neither holds nor awaits a permit is left out.
    users: BTreeMap<String, User>,
}

#[derive(Default)]
struct User {
    held: usize,
    waiting: BTreeMap<u64, oneshot::Sender<Permit>>,
}

impl FairSemaphore {
    pub fn new(permits: usize, share: usize) -> Arc<Self> {
        let state = Mutex::new(State {
            free: permits,
            users: BTreeMap::new(),
        });
        Arc::new(Self {
            share,
            state,
            arrivals: AtomicU64::new(0),
        })
    }

    /// Uses the order of arrival as the index. All waiters of a semaphore must do so, or none.
    pub async fn acquire_in_order(self: &Arc<Self>, name: &str) -> Permit {
        self.acquire(name, self.arrivals.fetch_add(1, Ordering::Relaxed)).await
    }

    /// No two of a user's waiters may have the same index.
    pub async fn acquire(self: &Arc<Self>, name: &str, index: u64) -> Permit {
        let handed_over = {
            let state = &mut *self.state.lock();
            let user = state.users.entry(name.to_owned()).or_default();
            if state.free > 0 && user.held < self.share {
                state.free -= 1;
                user.held += 1;
                return Permit {
                    semaphore: Some(self.clone()),
                    user: name.to_owned(),
                };
            }
            let (sender, receiver) = oneshot::channel();
            user.waiting.insert(index, sender);
            receiver
        };
        handed_over
            .await
            .expect("each waiter has an index of its own, so nothing replaces its sender")
    }

    /// Takes a permit back from that user, and assigns one to the next waiter, if there is one.
    fn pass_on(&self, from: &str) -> Option<(String, oneshot::Sender<Permit>)> {
        let state = &mut *self.state.lock();
        state.free += 1;
        let giver = state.users.get_mut(from)?;
        giver.held -= 1;
        if giver.held == 0 && giver.waiting.is_empty() {
            state.users.remove(from);
        }
        let candidates = state
            .users
            .iter_mut()
            .filter(|(_, user)| user.held < self.share && !user.waiting.is_empty());
        let (name, taker) = candidates.min_by_key(|(_, user)| (user.held, user.waiting.keys().next().copied()))?;
        let (_, waiter) = taker.waiting.pop_first()?;
        taker.held += 1;
        state.free -= 1;
        Some((name.clone(), waiter))
    }
}

/// Dropping it lets the next waiter through.
pub(crate) struct Permit {
    semaphore: Option<Arc<FairSemaphore>>,
    user: String,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(semaphore) = self.semaphore.take() else { return };
        let mut holder = std::mem::take(&mut self.user);
        while let Some((user, waiter)) = semaphore.pass_on(&holder) {
            let Err(mut unwanted) = waiter.send(Self {
                semaphore: Some(semaphore.clone()),
                user,
            }) else {
                return;
            };
            // Its waiter has gone. The loop passes it on, since a long run of nested drops would overflow the stack.
            unwanted.semaphore = None;
            holder = std::mem::take(&mut unwanted.user);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_user_gets_no_more_than_its_share() {
        let semaphore = FairSemaphore::new(3, 2);
        let try_acquire = |user, index| semaphore.acquire(user, index).now_or_never();
        let held = [
            try_acquire("a", 0),
            try_acquire("a", 1),
            try_acquire("a", 2),
            try_acquire("b", 3),
        ];
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true]);
        drop(held);
        assert!(semaphore.state.lock().users.is_empty());
    }

    #[test]
    fn the_user_that_holds_fewer_permits_goes_before_an_earlier_waiter() {
        let semaphore = FairSemaphore::new(2, 2);
        let [first, _second] = [0, 1].map(|index| semaphore.acquire("busy", index).now_or_never().unwrap());
        let mut earlier = Box::pin(semaphore.acquire("busy", 2));
        let mut later = Box::pin(semaphore.acquire("quiet", 3));
        assert!((&mut earlier).now_or_never().is_none() && (&mut later).now_or_never().is_none());
        drop(first);
        assert!((&mut earlier).now_or_never().is_none() && later.now_or_never().is_some());
    }

    #[test]
    fn waiters_that_give_up_lose_no_permit() {
        let semaphore = FairSemaphore::new(1, 1);
        let try_acquire = |index| semaphore.acquire("a", index).now_or_never();
        let held = try_acquire(0).unwrap();
        let mut served_too_late = Box::pin(semaphore.acquire("a", 1));
        assert!((&mut served_too_late).now_or_never().is_none());
        assert!((2..100_000).all(|index| try_acquire(index).is_none()));
        drop(held);
        assert!(try_acquire(0).is_none());
        drop(served_too_late);
        assert!(matches!([try_acquire(0), try_acquire(1)], [Some(_), None]));
    }
}

//! A semaphore whose permits are shared among named users, so that no user can starve the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A free permit goes to the user that holds the fewest, and among equals to the waiter with the lowest index.
pub(crate) struct FairSemaphore {
    max_per_user: usize,
    state: Mutex<State>,
    /// Counts the calls of `acquire_in_order`.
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
    /// The user's waiters, by their index.
    waiters: BTreeMap<u64, oneshot::Sender<Permit>>,
}

impl User {
    fn first_index(&self) -> Option<u64> {
        self.waiters.keys().next().copied()
    }
}

/// The waiter to whom a permit has been assigned, and who is yet to be told.
struct Successor {
    user: String,
    waiter: oneshot::Sender<Permit>,
}

impl FairSemaphore {
    pub fn new(permits: usize, max_per_user: usize) -> Arc<Self> {
        let state = State {
            free: permits,
            users: BTreeMap::new(),
        };
        Arc::new(Self {
            max_per_user,
            state: Mutex::new(state),
            arrivals: AtomicU64::new(0),
        })
    }

    /// Waits for a permit, with the order of arrival as the index. Do not mix this with `acquire` on one semaphore, or
    /// two waiters may get the same index.
    pub async fn acquire_in_order(self: &Arc<Self>, user_name: &str) -> Permit {
        let index = self.arrivals.fetch_add(1, Ordering::Relaxed);
        self.acquire(user_name, index).await
    }

    /// Waits for a permit. Of one user's waiters, the lowest `index` goes first, and no two may have the same.
    pub async fn acquire(self: &Arc<Self>, user_name: &str, index: u64) -> Permit {
        let receiver = {
            let state = &mut *self.state.lock();
            let user = state.users.entry(user_name.to_owned()).or_default();
            if state.free > 0 && user.held < self.max_per_user {
                state.free -= 1;
                user.held += 1;
                return self.permit_for(user_name.to_owned());
            }
            let (sender, receiver) = oneshot::channel();
            user.waiters.insert(index, sender);
            receiver
        };
        receiver
            .await
            .expect("each waiter has an index of its own, so nothing replaces its sender")
    }

    fn permit_for(self: &Arc<Self>, user: String) -> Permit {
        Permit {
            semaphore: Some(self.clone()),
            user,
        }
    }

    /// Takes a permit back from that user, and assigns one to the next waiter, if there is one.
    fn release(&self, user_name: &str) -> Option<Successor> {
        let state = &mut *self.state.lock();
        state.free += 1;
        let user = state.users.get_mut(user_name)?;
        user.held -= 1;
        if user.held == 0 && user.waiters.is_empty() {
            state.users.remove(user_name);
        }

        let (next_name, next) = state
            .users
            .iter_mut()
            .filter(|(_, user)| user.held < self.max_per_user && !user.waiters.is_empty())
            .min_by_key(|(_, user)| (user.held, user.first_index()))?;
        let (_, waiter) = next.waiters.pop_first()?;
        next.held += 1;
        state.free -= 1;
        Some(Successor {
            user: next_name.clone(),
            waiter,
        })
    }
}

/// Dropping a permit lets the next waiter through.
pub(crate) struct Permit {
    /// This is `None` once somebody else has taken on releasing the permit.
    semaphore: Option<Arc<FairSemaphore>>,
    user: String,
}

impl Permit {
    /// Drops the permit without releasing it, and returns its user.
    fn into_user(mut self) -> String {
        self.semaphore = None;
        std::mem::take(&mut self.user)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(semaphore) = self.semaphore.take() else {
            return;
        };
        let mut holder = std::mem::take(&mut self.user);
        while let Some(Successor { user, waiter }) = semaphore.release(&holder) {
            match waiter.send(semaphore.permit_for(user)) {
                Ok(()) => return,
                // The waiter has gone. This loop releases its permit, since nested drops could overflow the stack.
                Err(unwanted) => holder = unwanted.into_user(),
            }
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

//! Which passes run, when more are due than may run at once.
//!
//! A resource keeps its place in line from one pass to the next. If each pass went to the back, a rush of jobs would
//! advance in step: all would hold a cluster before the first gave one up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

const LANE_WIDTH: usize = 2;
/// Twice what a usual job needs. A resource that never settles then goes to the back, and so starves no other.
const PASSES_PER_PLACE: u32 = 50;

/// The line for one kind of resource.
pub(super) struct Turns {
    all: Arc<Gate>,
    lanes: Mutex<BTreeMap<String, Arc<Gate>>>,
    next_place: AtomicU64,
}

impl Turns {
    pub fn new(width: usize) -> Arc<Self> {
        Arc::new(Self { all: Gate::new(width.clamp(1, 1024)), lanes: Mutex::default(), next_place: AtomicU64::new(0) })
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        Ticket { turns: self.clone(), place: self.next_place.fetch_add(1, Ordering::Relaxed), passes: 0 }
    }
}

/// One resource's place in line.
pub(crate) struct Ticket {
    turns: Arc<Turns>,
    place: u64,
    passes: u32,
}

impl Ticket {
    /// Waits until a pass may run.
    pub async fn turn(&mut self) -> Permit {
        let permit = self.turns.all.clone().enter(self.place).await;
        self.passes += 1;
        if self.passes == PASSES_PER_PLACE {
            *self = self.turns.ticket();
        }
        permit
    }

    /// Waits until that mode's guest may be called. A slow guest can fill its own lane, and no other.
    pub async fn lane(&mut self, mode: &str) -> Permit {
        let lane = {
            let mut lanes = self.turns.lanes.lock();
            lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
            lanes.entry(mode.to_owned()).or_insert_with(|| Gate::new(LANE_WIDTH)).clone()
        };
        lane.enter(self.place).await
    }
}

/// A semaphore that serves the lowest place first.
struct Gate(Mutex<Line>);

struct Line {
    free: usize,
    waiting: BTreeMap<u64, oneshot::Sender<Permit>>,
}

impl Gate {
    fn new(width: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Line { free: width, waiting: BTreeMap::new() })))
    }

    async fn enter(self: Arc<Self>, place: u64) -> Permit {
        let handed_over = {
            let mut line = self.0.lock();
            if line.free > 0 {
                line.free -= 1;
                return Permit(Some(self.clone()));
            }
            let (sender, receiver) = oneshot::channel();
            line.waiting.insert(place, sender);
            receiver
        };
        handed_over.await.expect("a ticket waits once at a time, so nothing replaces its sender")
    }
}

/// Dropping it lets the next one through.
pub(crate) struct Permit(Option<Arc<Gate>>);

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(gate) = self.0.take() else { return };
        loop {
            let mut line = gate.0.lock();
            let Some((_, next)) = line.waiting.pop_first() else {
                line.free += 1;
                return;
            };
            drop(line);
            match next.send(Self(Some(gate.clone()))) {
                Ok(()) => return,
                // Its waiter has gone. Emptied, or a long line of those would overflow the stack.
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

    /// Resources that each need that many passes, one at a time. Returns whose each pass was.
    async fn order(needs: &[u32]) -> Vec<usize> {
        let (turns, order) = (Turns::new(1), RefCell::new(Vec::new()));
        let drive = async |(resource, passes): (usize, &u32)| {
            let mut ticket = turns.ticket();
            for _ in 0..*passes {
                let _turn = ticket.turn().await;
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
        assert!(ahead <= 2 * PASSES_PER_PLACE as usize, "{ahead} passes went first");
    }

    #[test]
    fn a_full_lane_holds_up_no_other() {
        let turns = Turns::new(1);
        let enter = |mode| turns.ticket().lane(mode).now_or_never();
        let slow = [(); LANE_WIDTH].map(|()| enter("Slow").unwrap());
        assert!(enter("Slow").is_none() && enter("Quick").is_some());
        drop(slow);
        assert!(enter("Slow").is_some());
    }

    #[test]
    fn waiters_that_give_up_lose_no_turn() {
        let turns = Turns::new(1);
        let try_turn = || turns.ticket().turn().now_or_never();
        let (held, mut ticket) = (try_turn().unwrap(), turns.ticket());
        let mut served_too_late = Box::pin(ticket.turn());
        assert!((&mut served_too_late).now_or_never().is_none());
        assert!((0..100_000).all(|_| try_turn().is_none()));
        drop(held);
        assert!(try_turn().is_none());
        drop(served_too_late);
        assert!(matches!([try_turn(), try_turn()], [Some(_), None]));
    }
}

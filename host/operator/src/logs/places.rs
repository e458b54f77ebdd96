//! Bounding how many logs are in memory at once, in a way that lets no namespace hold up another.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Some places are shared, and each namespace has one more that is its own. A job's author controls how slowly Ray
/// sends a log, so one namespace can hold all of the shared places.
pub(super) struct Places {
    shared: Arc<Semaphore>,
    by_namespace: Mutex<BTreeMap<String, Arc<Semaphore>>>,
}

/// A claim on a place, which is taken only once it is needed. Dropping it gives the place back.
pub(super) struct Place<'a> {
    places: &'a Places,
    namespace: &'a str,
    permit: Option<OwnedSemaphorePermit>,
}

impl Places {
    pub fn new(shared: usize) -> Self {
        Self {
            shared: Arc::new(Semaphore::new(shared)),
            by_namespace: Mutex::default(),
        }
    }

    pub fn claim<'a>(&'a self, namespace: &'a str) -> Place<'a> {
        Place {
            places: self,
            namespace,
            permit: None,
        }
    }

    fn of_namespace(&self, namespace: &str) -> Arc<Semaphore> {
        let mut by_namespace = self.by_namespace.lock();
        // A permit and a waiter each hold a reference.
        by_namespace.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        by_namespace
            .entry(namespace.to_owned())
            .or_insert_with(|| Arc::new(Semaphore::new(1)))
            .clone()
    }
}

impl Place<'_> {
    /// Waits for a place, unless it has one.
    pub async fn take(&mut self) {
        if self.permit.is_some() {
            return;
        }
        let own = self.places.of_namespace(self.namespace);
        let shared = self.places.shared.clone();
        self.permit = tokio::select! {
            biased;
            permit = own.acquire_owned() => permit.ok(),
            permit = shared.acquire_owned() => permit.ok(),
        };
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_that_holds_every_place_that_it_can_leaves_one_for_each_other() {
        let places = Places::new(2);
        let take = |namespace| {
            let mut place = places.claim(namespace);
            place.take().now_or_never().map(|()| place)
        };
        let held: Vec<_> = (0..80).filter_map(|_| take("greedy")).collect();
        assert_eq!(held.len(), 3);

        let other = take("other");
        assert!(other.is_some() && take("other").is_none());

        drop((held, other));
        assert!(take("third").is_some());
        assert_eq!(places.by_namespace.lock().len(), 1);
    }
}

//! Bounding how many logs are in memory at once, in a way that lets no namespace hold up another.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each slot has room for one log. Some slots are shared, and each namespace has one more that is its own.
///
/// A job's author controls how slowly Ray sends a log, so one namespace can hold all of the shared slots.
pub(super) struct Slots {
    shared: Arc<Semaphore>,
    by_namespace: Mutex<BTreeMap<String, Arc<Semaphore>>>,
}

impl Slots {
    pub fn new(shared: usize) -> Self {
        Self {
            shared: Arc::new(Semaphore::new(shared)),
            by_namespace: Mutex::default(),
        }
    }

    /// Returns a handle that holds no slot until [`LazySlot::acquire`] is called.
    pub fn lazy<'a>(&'a self, namespace: &'a str) -> LazySlot<'a> {
        LazySlot {
            slots: self,
            namespace,
            permit: None,
        }
    }

    /// Returns the namespace's own slot, which is made on demand. The idle slots of all namespaces are dropped first.
    fn own_slot_of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut by_namespace = self.by_namespace.lock();
        // A permit and a waiter each hold a reference, so this drops only the slots that are idle.
        by_namespace.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        let new_slot = || Arc::new(Semaphore::new(1));
        by_namespace
            .entry(namespace.to_owned())
            .or_insert_with(new_slot)
            .clone()
    }
}

/// A slot that is acquired only once it is needed. Dropping the handle gives the slot back.
pub(super) struct LazySlot<'a> {
    slots: &'a Slots,
    namespace: &'a str,
    permit: Option<OwnedSemaphorePermit>,
}

impl LazySlot<'_> {
    /// Waits for the namespace's own slot or a shared one, and prefers its own. Does nothing if this handle has a slot.
    pub async fn acquire(&mut self) {
        if self.permit.is_some() {
            return;
        }
        let own = self.slots.own_slot_of(self.namespace);
        let shared = self.slots.shared.clone();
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
    fn a_namespace_that_holds_every_slot_that_it_can_leaves_one_for_each_other() {
        let slots = Slots::new(2);
        let take = |namespace| {
            let mut slot = slots.lazy(namespace);
            slot.acquire().now_or_never()?;
            Some(slot)
        };
        let held: Vec<_> = (0..80).filter_map(|_| take("greedy")).collect();
        assert_eq!(held.len(), 3);

        let other = take("other");
        assert!(other.is_some() && take("other").is_none());

        drop((held, other));
        assert!(take("third").is_some());
        assert_eq!(slots.by_namespace.lock().len(), 1);
    }
}

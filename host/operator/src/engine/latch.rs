//! Waiting for something that happens once.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// Lets all its waiters go once it has been opened. Its clones share that state.
///
/// A semaphore wakes them in order. A `watch` channel would do so at random, which a simulation cannot repeat.
#[derive(Clone)]
pub(crate) struct Latch(Arc<Semaphore>);

impl Latch {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn open(&self) {
        self.0.close();
    }

    pub async fn wait(&self) {
        // There is no permit, so this ends only when the semaphore is closed.
        _ = self.0.acquire().await;
    }
}

//! The time of day, which a simulation can replace.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's paused clock, from the given time of day at the given instant. Guests then run on the runtime's
    /// own thread, so that a run can be repeated exactly.
    Virtual(Timestamp, tokio::time::Instant),
}

impl Clock {
    pub fn now(self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual(origin, started) => origin.saturating_add(started.elapsed()).unwrap_or(origin),
        }
    }

    /// Runs `work` on a blocking thread, and returns `None` if it panics. A virtual clock runs it in place instead.
    pub(crate) async fn offload<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        match self {
            Self::System => {
                let span = tracing::Span::current();
                tokio::task::spawn_blocking(move || span.in_scope(work)).await.ok()
            }
            Self::Virtual(..) => Some(work()),
        }
    }
}

//! When to try again what has failed.

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};

use crate::time::after;

/// The delay has reached its maximum by this many failures.
const LAST_DOUBLING: u32 = 8;

/// A delay that doubles with each failure, from one second to one minute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl Backoff {
    /// Counts a failure at `now`, and sets the time of the next try.
    pub fn fail(&mut self, now: Timestamp) {
        // The seed keeps the builder from drawing a random number, which no decision may do.
        let mut delays = ExponentialBuilder::new()
            .with_jitter_seed(0)
            .without_max_times()
            .build();
        let delay = delays
            .nth(self.failures.min(LAST_DOUBLING) as usize)
            .unwrap_or_default();
        let millis = delay.as_millis() as i64;
        // The clock's low digits add up to a quarter, so that jobs which failed together spread out.
        let jitter = i64::from(now.subsec_microsecond()) % (millis / 4);
        self.retry_at = after(now, SignedDuration::from_millis(millis + jitter));
        self.failures = self.failures.saturating_add(1);
    }
}

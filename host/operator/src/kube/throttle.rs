//! What holds requests back: failures, our own rate limit, and the server's `Retry-After`.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Response, StatusCode, header};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Nothing else is done while the operator waits, so a server that wants longer has to ask again.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// From a tenth of a second to 15 s, without end. The jitter adds up to as much again.
pub const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(FIRST_DELAY)
    .with_max_delay(LAST_DELAY)
    .without_max_times()
    .with_jitter();
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LAST_DELAY: Duration = Duration::from_secs(15);

/// The delay after that many failures in a row.
pub(crate) fn backoff(failures: u32) -> Duration {
    RETRIES
        .build()
        .nth(failures.clamp(1, 10) as usize - 1)
        .unwrap_or_default()
}

/// A token bucket, whose callers are served in order.
#[derive(Debug)]
pub struct Throttle {
    interval: Duration,
    burst: Duration,
    /// When the bucket would be full again.
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let interval = Duration::from_secs_f64(1.0 / per_second.max(0.001));
        Self {
            interval,
            burst: interval * burst.max(1),
            full_at: Mutex::new(Instant::now()),
        }
    }

    pub async fn acquire(&self) {
        let (now, debt) = {
            let (now, mut full_at) = (Instant::now(), self.full_at.lock());
            *full_at = now.max(*full_at) + self.interval;
            (now, *full_at - now)
        };
        if debt > self.burst {
            tokio::time::sleep_until(now + (debt - self.burst)).await;
        }
    }
}

/// The time before which the server wants no more requests.
#[derive(Debug, Default)]
pub(super) struct Pause(Mutex<Option<Instant>>);

impl Pause {
    pub fn note<B>(&self, response: &Response<B>) {
        let is_busy = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
        let seconds = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        if let Some(seconds) = seconds.filter(|_| is_busy) {
            let mut until = self.0.lock();
            *until = until.max(Some(Instant::now() + Duration::from_secs(seconds).min(MAX_PAUSE)));
        }
    }

    pub async fn wait(&self) {
        let until = *self.0.lock();
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        let (throttle, start) = (Throttle::new(10.0, 5), Instant::now());
        for _ in 0..5 {
            throttle.acquire().await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        for _ in 0..10 {
            throttle.acquire().await;
        }
        assert_eq!(start.elapsed(), Duration::from_secs(1));
    }
}

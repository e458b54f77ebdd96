//! What holds requests back: failures, our own rate limit, and the server's `Retry-After`.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Response, StatusCode, header};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A `Retry-After` is cut to this, since it can hold back all other work. A server that wants a longer pause has to ask
/// again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

/// Delays that double from a tenth of a second to 15 s, without end. The jitter adds up to as much again.
pub const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(15))
    .without_max_times()
    .with_jitter();

/// Returns the delay after that many failures in a row.
pub(crate) fn backoff(failures: u32) -> Duration {
    // The delay has stopped growing by the tenth.
    let index = failures.clamp(1, 10) as usize - 1;
    RETRIES.build().nth(index).unwrap_or_default()
}

/// A token bucket, whose callers are served in order.
#[derive(Debug)]
pub struct Throttle {
    /// How long the bucket takes to gain one token.
    interval: Duration,
    /// How long an empty bucket takes to fill.
    time_to_fill: Duration,
    /// When the bucket would be full again, if nobody took another token.
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let interval = Duration::from_secs_f64(1.0 / per_second.max(0.001));
        Self {
            interval,
            time_to_fill: interval * burst.max(1),
            full_at: Mutex::new(Instant::now()),
        }
    }

    /// Takes a token, and waits for it if the bucket is empty.
    pub async fn acquire(&self) {
        let now = Instant::now();
        let full_at = self.reserve_token(now);
        let wait = (full_at - now).saturating_sub(self.time_to_fill);
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
    }

    /// Takes a token that the bucket may not have yet, and returns when the bucket will be full again.
    fn reserve_token(&self, now: Instant) -> Instant {
        let mut full_at = self.full_at.lock();
        *full_at = now.max(*full_at) + self.interval;
        *full_at
    }
}

/// The time before which the server wants no more requests.
#[derive(Debug, Default)]
pub(super) struct RetryAfter {
    until: Mutex<Option<Instant>>,
}

impl RetryAfter {
    /// Extends the pause, if the response is from a busy server and asks for that.
    pub fn record<B>(&self, response: &Response<B>) {
        let Some(pause) = requested_pause(response) else {
            return;
        };
        let end = Instant::now() + pause.min(MAX_RETRY_AFTER);
        let mut until = self.until.lock();
        *until = until.max(Some(end));
    }

    pub async fn wait(&self) {
        let until = *self.until.lock();
        if let Some(until) = until
            && until > Instant::now()
        {
            sleep_until(until).await;
        }
    }
}

/// Returns the `Retry-After` of a 429 or a 5xx, if it is a number of seconds.
fn requested_pause<B>(response: &Response<B>) -> Option<Duration> {
    let status = response.status();
    let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    if !is_busy {
        return None;
    }
    let value = response.headers().get(header::RETRY_AFTER)?;
    let seconds = value.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        let throttle = Throttle::new(10.0, 5);
        let start = Instant::now();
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

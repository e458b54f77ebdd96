use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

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
        Self { interval, burst: interval * burst.max(1), full_at: Mutex::new(Instant::now()) }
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

//! Arithmetic on times. They come from outside, so every sum saturates.

use jiff::{SignedDuration, Timestamp};

pub(crate) fn after(time: Timestamp, delay: SignedDuration) -> Timestamp {
    time.saturating_add(delay).unwrap_or(time)
}

pub(crate) fn seconds_after(time: Timestamp, seconds: impl Into<i64>) -> Timestamp {
    after(time, SignedDuration::from_secs(seconds.into()))
}

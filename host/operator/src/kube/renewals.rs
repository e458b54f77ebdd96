//! Holding a client's other requests back while the Lease is overdue, so that they cannot cost us the lead.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::lease::{RENEW_DEADLINE, RENEW_EVERY};

/// A server that takes half a second over a renewal is busy.
const OVERDUE_AFTER: Duration = RENEW_EVERY.saturating_add(Duration::from_millis(500));

/// What a client has seen of the Lease's renewals.
#[derive(Default)]
pub(super) struct Renewals {
    /// This is when the last renewal that succeeded was sent. It is `None` unless this process has led.
    last_sent_at: Mutex<Option<Instant>>,
    renewed: Notify,
}

impl Renewals {
    /// Records a renewal that has succeeded.
    pub fn record(&self, sent_at: Instant) {
        *self.last_sent_at.lock() = Some(sent_at);
        self.renewed.notify_waiters();
    }

    /// If a renewal is overdue, waits for the next one, or until `RENEW_DEADLINE` has passed and the lead is lost.
    ///
    /// One renewal is enough, even if it was so slow that the next is overdue already. A server that is always slow
    /// would otherwise get no other request.
    pub async fn wait_while_overdue(&self) {
        let renewed = self.renewed.notified();
        let Some(last_sent_at) = *self.last_sent_at.lock() else {
            return;
        };
        let is_overdue = (OVERDUE_AFTER..RENEW_DEADLINE).contains(&last_sent_at.elapsed());
        if is_overdue {
            _ = timeout_at(last_sent_at + RENEW_DEADLINE, renewed).await;
        }
    }
}

//! What a reconcile returns.

use jiff::Timestamp;
use rayprism_core::Decision;

/// When to reconcile again.
pub(crate) enum Next {
    /// The reconcile wrote, or its view was stale, so another follows without a wake-up.
    Now,
    /// The resource rests until it is woken, or until that time.
    OnChange(Option<Timestamp>),
    /// The resource no longer exists.
    Never,
}

impl Next {
    /// Returns what follows a decision that has been carried out whole.
    pub fn after<Status>(decision: &Decision<Status>) -> Self {
        let has_written = decision.writes_objects() || decision.status.is_some();
        if has_written {
            Self::Now
        } else {
            Self::OnChange(decision.wake_at)
        }
    }
}

//! Calling a guest less often while it keeps failing, whether it is a mode or a supervisor.

use jiff::Timestamp;
use rayprism_api::guest::Fault;

use crate::actions::Actions;
use crate::backoff::Backoff;

/// A guest's fault that has lasted from one call to the next.
#[derive(Clone, Debug)]
pub(crate) struct OngoingFault {
    pub fault: Fault,
    pub revision: String,
    pub since: Timestamp,
    pub backoff: Backoff,
}

impl OngoingFault {
    /// Returns what follows when that revision fails at `now`: a longer delay than after its `earlier` fault, and a
    /// reconcile at its end.
    pub fn after(earlier: Option<Self>, fault: &Fault, revision: &str, now: Timestamp, actions: &mut Actions) -> Self {
        let since = earlier.as_ref().map_or(now, |earlier| earlier.since);
        let mut backoff = earlier.map(|earlier| earlier.backoff).unwrap_or_default();
        backoff.fail(now);
        actions.wake_by(backoff.retry_at);
        Self {
            fault: fault.clone(),
            revision: revision.to_owned(),
            since,
            backoff,
        }
    }

    /// Returns whether it is too soon to call the guest again. If it is, this asks for a reconcile when it is time.
    pub fn is_backing_off(&self, actions: &mut Actions) -> bool {
        !actions.elapsed_or_requeue(self.backoff.retry_at)
    }
}

//! What a service's spec asks of the clusters that it has.

use rayprism_api::service::ServiceUpgradeType;

use super::member::{Fit, Member};
use super::observe::Observed;

/// What the spec asks of the clusters that there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plan {
    /// The spec is not acted on.
    Hold,
    /// The active cluster stays, and any pending one goes.
    KeepActive,
    /// The pending cluster is created if need be, and takes over once it is ready.
    Promote,
    /// Neither will do, so any pending cluster goes, and another is named.
    StartAnew,
}

impl Plan {
    /// The cluster that the spec describes, and that gets its Serve config.
    pub fn target<'s, 'a>(self, seen: &'s Observed<'a>) -> Option<&'s Member<'a>> {
        match self {
            Self::KeepActive => seen.active.as_ref(),
            Self::Promote => seen.pending.as_ref(),
            Self::Hold | Self::StartAnew => None,
        }
    }

    /// Returns whether an incremental upgrade is being undone.
    pub fn is_rollback(self, seen: &Observed) -> bool {
        let has_pending = !seen.service.status.pending_service_status.ray_cluster_name.is_empty();
        matches!(self, Self::KeepActive | Self::StartAnew) && has_pending && seen.incremental().is_some()
    }

    /// Returns the plan for a spec that may be acted on.
    pub fn for_spec(seen: &Observed) -> Self {
        let is_named = !seen.service.status.pending_service_status.ray_cluster_name.is_empty();
        let will_do = |active: &Member| active.fit != Fit::Different || seen.strategy == ServiceUpgradeType::None;
        match (&seen.active, &seen.pending) {
            (_, Some(pending)) if pending.fit == Fit::Same => Plan::Promote,
            // Going back needs no third cluster.
            (Some(active), _) if active.fit == Fit::Same => Plan::KeepActive,
            (_, Some(pending)) if pending.fit != Fit::Different => Plan::Promote,
            (Some(active), _) if will_do(active) => Plan::KeepActive,
            (_, None) if is_named => Plan::Promote,
            _ => Plan::StartAnew,
        }
    }
}

//! What a service's spec asks of the clusters that it has.

use rayprism_api::service::ServiceUpgradeType;

use super::fit::Fit;
use super::member::Member;
use super::observe::Observed;
use super::state::names_pending;

/// Which cluster is to serve in the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plan {
    /// The spec is not acted on.
    Hold,
    /// The active cluster stays, and any pending one goes.
    KeepActive,
    /// The pending cluster is created if need be, and takes over once it is ready.
    Promote,
    /// Neither cluster matches the spec, so any pending one goes, and another is named: a retired one, or a new one.
    StartAnew,
}

/// What a plan means for one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// The spec describes this cluster, so its edits and its Serve config go there.
    Target,
    /// The cluster goes on with the spec and the config that it has.
    Unchanged,
}

impl Plan {
    /// Returns the plan for a spec that may be acted on. The order of the arms matters: an exact match comes before a
    /// cluster that needs an edit, and between equals the pending cluster wins.
    pub fn for_spec(seen: &Observed) -> Self {
        let active = seen.active.as_ref().map(|member| member.comparison.fit);
        let pending = seen.pending.as_ref().map(|member| member.comparison.fit);
        match (active, pending) {
            (_, Some(Fit::Same)) => Self::Promote,
            // Undoing an upgrade needs no third cluster.
            (Some(Fit::Same), _) => Self::KeepActive,
            (_, Some(Fit::Editable)) => Self::Promote,
            (Some(Fit::Editable), _) => Self::KeepActive,
            (Some(Fit::Different), _) if seen.strategy == ServiceUpgradeType::None => Self::KeepActive,
            // The pending cluster has its name, and has yet to be created.
            (_, None) if names_pending(&seen.service.status) => Self::Promote,
            _ => Self::StartAnew,
        }
    }

    /// Returns the cluster that is to serve in the end, if it exists. With upgrades off, that may be an active cluster
    /// that differs from the spec.
    pub fn target<'s, 'a>(self, seen: &'s Observed<'a>) -> Option<&'s Member<'a>> {
        match self {
            Self::KeepActive => seen.active.as_ref(),
            Self::Promote => seen.pending.as_ref(),
            Self::Hold | Self::StartAnew => None,
        }
    }

    pub fn role_of(self, seen: &Observed, member: &Member) -> Role {
        match self.target(seen) {
            Some(target) if target.name() == member.name() => Role::Target,
            _ => Role::Unchanged,
        }
    }

    /// Returns whether an incremental upgrade is being undone.
    pub fn is_rollback(self, seen: &Observed) -> bool {
        let drops_pending = matches!(self, Self::KeepActive | Self::StartAnew) && names_pending(&seen.service.status);
        drops_pending && seen.incremental().is_some()
    }
}

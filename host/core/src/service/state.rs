//! The stage of its life that a RayService is in.

use rayprism_api::cluster::is_ours;
use rayprism_api::condition::{READY, SUSPENDED, SUSPENDING};
use rayprism_api::{RayService, RayServiceSpec, RayServiceStatus, Violation};

/// The reasons of the condition `Ready`. They are stored data, which a later observation reads.
pub(super) mod ready_reason {
    pub const INITIALIZING: &str = "Initializing";
    pub const SERVING: &str = "NonZeroServeEndpoints";
    pub const NO_ENDPOINTS: &str = "ZeroServeEndpoints";
    pub const VALIDATION_FAILED: &str = "ValidationFailed";
    pub const TIMED_OUT: &str = "InitializingTimeout";
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// `managedBy` names another controller.
    Foreign,
    Deleting,
    /// The spec asks for a suspension, and the status has yet to say so.
    SuspensionDue,
    /// A suspension that has begun finishes, whatever the spec says by then.
    Suspending,
    Suspended,
    /// The service did not become ready in time. Only a suspension ends this state.
    TimedOut,
    /// The service is meant to run. It may be starting, or its spec may be invalid or held by a policy.
    Running,
}

impl State {
    /// Returns the first state that applies. `spec` is the service's parsed spec, and `violations` says what is wrong
    /// with it. An invalid spec begins no suspension.
    pub fn of(service: &RayService, spec: &RayServiceSpec, violations: &[Violation]) -> Self {
        let conditions = &service.status.conditions;
        if !is_ours(spec.managed_by.as_deref()) {
            Self::Foreign
        } else if service.metadata.is_deleting() {
            Self::Deleting
        } else if conditions.is_true(SUSPENDING) {
            Self::Suspending
        } else if conditions.is_true(SUSPENDED) {
            Self::Suspended
        } else if spec.suspend && violations.is_empty() {
            Self::SuspensionDue
        } else if has_ready_reason(&service.status, ready_reason::TIMED_OUT) {
            Self::TimedOut
        } else {
            Self::Running
        }
    }
}

pub(super) fn has_ready_reason(status: &RayServiceStatus, reason: &str) -> bool {
    status.conditions.get(READY).is_some_and(|ready| ready.reason == reason)
}

/// Returns whether the status names an active cluster, which need not exist.
pub(super) fn names_active(status: &RayServiceStatus) -> bool {
    !status.active_service_status.ray_cluster_name.is_empty()
}

/// Returns whether the status names a pending cluster, which need not exist.
pub(super) fn names_pending(status: &RayServiceStatus) -> bool {
    !status.pending_service_status.ray_cluster_name.is_empty()
}

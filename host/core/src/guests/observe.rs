//! All that a decision about a SubmissionMode or a RayPolicy reads, apart from its memory.

use jiff::Timestamp;
use rayprism_api::condition::READY;
use rayprism_api::{Meta, Object};

use super::spec::GuestSpec;

/// A SubmissionMode or a RayPolicy.
pub struct GuestResource<S: GuestSpec> {
    pub metadata: Meta,
    pub spec: S,
    pub status: S::Status,
}

impl<S: GuestSpec> GuestResource<S> {
    pub fn parse(object: &Object) -> Self {
        Self {
            metadata: object.metadata.clone(),
            spec: object.field("spec"),
            status: object.field("status"),
        }
    }

    /// Says whether the status reports that the spec as it stands has loaded.
    pub(super) fn is_reported_ready(&self) -> bool {
        let status = S::common_status(&self.status);
        status.observed_generation == self.metadata.generation && status.conditions.is_true(READY)
    }
}

/// The world before one step of a reconcile.
pub struct Observed<'a, S: GuestSpec> {
    pub now: Timestamp,
    /// The resource as it was when the reconcile began.
    pub resource: &'a GuestResource<S>,
    /// Its status as it is stored by now. This is `None` if the resource has since been edited, replaced or deleted.
    pub stored_status: Option<S::Status>,
    /// Whether a ConfigMap or a file that the spec names has changed since the spec was last tried.
    pub has_source_changed: bool,
    /// Whether this reconcile has already tried to load the spec.
    pub has_tried_spec: bool,
    /// This is `None` while the status keeps the usage that it has, as `Memory::is_quiet` says.
    pub usage: Option<S::Usage>,
}

//! What the tests need of a mode, be it a component or another process.

use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Plan, Snapshot};
use rayprism_api::{Json, RayPolicySpec, SubmissionModeSpec, Violation};
use rayprism_core::scenario::grant;

use crate::call::Call;
use crate::permissions::Permissions;
use crate::revision::Revision;

pub(crate) trait ModeUnderTest: Send + Sync {
    fn descriptor(&self) -> &Descriptor;

    /// Returns the same guest, whose plans are checked against these permissions.
    fn with_permissions(&self, permissions: Permissions) -> Arc<dyn ModeUnderTest>;

    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>>;

    /// Returns only a plan that has passed the plan check.
    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan>;
}

impl ModeUnderTest for Revision {
    fn descriptor(&self) -> &Descriptor {
        &self.module.descriptor
    }

    fn with_permissions(&self, permissions: Permissions) -> Arc<dyn ModeUnderTest> {
        let mut revision = self.clone();
        revision.permissions = permissions;
        Arc::new(revision)
    }

    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        Revision::call_validate(self, job, config)
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        Revision::call_reconcile(self, snapshot)
    }
}

/// Returns what a mode may do in its tests: what the SubmissionMode `under` grants, or else all that the mode declares.
pub(crate) fn permissions_under(under: Option<&SubmissionModeSpec>, descriptor: &Descriptor) -> Permissions {
    if let Some(spec) = under {
        return Permissions::from(spec);
    }
    let mut granted = RayPolicySpec::default();
    grant(&descriptor.extensions.needs, &mut granted);
    Permissions {
        allowed_kinds: descriptor.kinds.clone(),
        readable_kinds: granted.readable_kinds,
        endpoints: granted.endpoints,
        ..Permissions::default()
    }
}

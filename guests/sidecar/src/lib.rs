//! SidecarMode, as a component. Its logic is in the SDK, where other modes can build on it.

use rayprism_sdk::builtin::sidecar;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode};

struct Sidecar;

impl Mode for Sidecar {
    fn describe() -> Descriptor {
        sidecar::describe("SidecarMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(sidecar::validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        sidecar::plan(snapshot, snapshot.request())
    }
}

export_mode!(Sidecar);

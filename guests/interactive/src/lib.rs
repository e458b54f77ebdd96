//! InteractiveMode, as a component. Its logic is in the SDK, where other modes can build on it.

use rayprism_sdk::builtin::interactive;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode};

struct Interactive;

impl Mode for Interactive {
    fn describe() -> Descriptor {
        interactive::describe("InteractiveMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(interactive::validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        interactive::plan(snapshot, snapshot.request())
    }
}

export_mode!(Interactive);

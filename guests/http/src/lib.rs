//! HTTPMode, as a component. Its logic is in the SDK, where other modes can build on it.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode};

struct Http;

impl Mode for Http {
    fn describe() -> Descriptor {
        http::describe("HTTPMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(http::validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        http::plan(snapshot, snapshot.request())
    }
}

export_mode!(Http);
